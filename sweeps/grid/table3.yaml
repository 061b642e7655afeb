title: Table 3
metrics: [accuracy]
blocks:
  - datasets: [fashion_mnist, cifar10]
    annotations: [sym40, asym40, random, class_dependent, labels1, labels10]
    methods: [vanilla, delta]
