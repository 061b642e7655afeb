title: Few labels
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [labels1, labels10]
    methods: [vanilla, delta]
  - datasets: [fashion_mnist, cifar10]
    annotations: [labels1, labels10]
    methods: [dash, comatch, flexmatch, simmatch, softmatch]
