title: Figure 5 and training curves
blocks:
  - datasets: [cifar10]
    annotations: [sym40, random, labels1]
    methods: [vanilla, delta]
    not_in_profiles: [latent]
  - datasets: [cifar10]
    annotations: [sym40, random, labels1]
    methods: [vanilla, delta]
    profiles: [latent]
    vary: {evaluation.drawn_per_class: 2}
