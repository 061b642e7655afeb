title: Table 1
# The table does not need labels.csv, and classifying every training image would take longer than
# drawing the samples.
review_images: 2000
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
