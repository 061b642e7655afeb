# Figure 1, from Table 5's checkpoint and 2,000 test images. Panel (a) plots accuracy against the
# number of noise levels, (b) the accuracy of each level alone, and (c) Theorem 3's residual.

title: Figure 1
vary: {evaluation.study: noise_levels}
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta]
