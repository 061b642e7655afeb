title: Figures 2 to 4
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [sym40, random, labels1]
    methods: [naive]
