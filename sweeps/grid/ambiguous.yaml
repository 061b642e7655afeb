title: Candidate sets
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [random, class_dependent]
    methods: [vanilla, delta]
