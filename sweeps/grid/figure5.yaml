title: Figure 5 and training curves
blocks:
  - datasets: [cifar10]
    annotations: [sym40, random, labels1]
    methods: [vanilla, delta]
