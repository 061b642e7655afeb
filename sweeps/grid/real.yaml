# People's labels of CIFAR. No profile substitutes another dataset here, so the files must be at
# hand or downloadable.

title: Human annotations
blocks:
  - datasets: [cifar10n, plcifar10, cifar100n]
    annotations: [real]
    methods: [delta]
    substitute: false # People's labels belong to their own images.
    not_in_profiles: [pretrained]
  - datasets: [cifar10n]
    annotations: [real]
    methods: [naive, vanilla, delta]
    substitute: false
    vary: {dataset.variant: worst}
    profiles: [latent]
  - datasets: [cifar10n]
    annotations: [real]
    methods: [probe]
    substitute: false
    vary: {dataset.variant: [aggregate, worst]}
    profiles: [pretrained]
