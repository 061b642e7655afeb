title: Table 5
vary: {evaluation.study: schedules}
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta]
