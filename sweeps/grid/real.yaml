title: Human annotations
blocks:
  - datasets: [cifar10n, plcifar10, cifar100n]
    annotations: [real]
    methods: [delta]
    stand_in: false # people's labels belong to their own images
