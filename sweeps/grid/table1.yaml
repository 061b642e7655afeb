title: Table 1
blocks:
  - datasets: [cifar10, imagenette]
    annotations: [sym40, asym40, random, class_dependent, labels1, labels10]
    methods: [naive, vanilla, delta]
  - datasets: [cifar10, imagenette]
    annotations: [clean]
    methods: [edm]
  - datasets: [cifar10]
    annotations: [sym40, asym40, random, class_dependent, labels1, labels10]
    methods: [delta_fast]
    profiles: [quick]
