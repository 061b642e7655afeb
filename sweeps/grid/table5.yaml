# Table 5. One checkpoint classifies the test images under each of the three values of
# `evaluation.schedule`. They take each batch in turn, so that a busy machine slows all alike. A
# network call is one image at one noise level under one class, or for DELTA-fast under all.

title: Table 5
vary: {evaluation.study: schedules}
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta]
