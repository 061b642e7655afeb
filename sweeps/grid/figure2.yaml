# Figures 2 to 4: the samples of naive training, with a figure for each dataset. The paper names no
# rates for them, so these annotations are our choice.

title: Figures 2 to 4
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [sym40, random, labels1]
    methods: [naive]
