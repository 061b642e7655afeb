title: Few labels
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [labels1, labels10]
    methods: [vanilla, delta]
