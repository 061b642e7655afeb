# Figures 2 to 4: the samples of naive training, with a figure for each dataset. The paper names no
# rates for them, so these annotations are our choice.

title: Figures 2 to 4
blocks:
  - datasets: [fashion_mnist, cifar10, imagenette]
    annotations: [sym40, random, labels1]
    methods: [naive]
    not_in_profiles: [latent]
  # The frozen U-Net draws only CIFAR-10, so the others show each sample's nearest photograph.
  - datasets: [fashion_mnist, imagenette]
    annotations: [sym40, random, labels1]
    methods: [naive]
    profiles: [latent]
  - datasets: [cifar10]
    annotations: [sym40, random, labels1]
    methods: [naive]
    profiles: [latent]
    vary: {evaluation.drawn_per_class: 1}
