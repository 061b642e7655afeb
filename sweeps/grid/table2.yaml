title: Table 2
blocks:
  - datasets: [cifar10]
    annotations: [sym40, asym40]
    methods: [delta, cad, tdsm, sbdc, rtdc]
  - datasets: [cifar10]
    annotations: [sym40, asym40]
    methods: [delta_fast]
    profiles: [quick]
