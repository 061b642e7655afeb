title: Candidate sets
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [random, class_dependent]
    methods: [vanilla, delta]
  - datasets: [fashion_mnist, cifar10]
    annotations: [random, class_dependent]
    methods: [proden, idgp, pico, crdpll, dirk]
