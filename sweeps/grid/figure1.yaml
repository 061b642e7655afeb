title: Figure 1
vary: {evaluation.study: noise_levels}
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta]
