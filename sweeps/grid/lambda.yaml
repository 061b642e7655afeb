# DELTA with Eq. 18's lambda at its default, and at 1, which is Eq. 11 as printed.

title: Eq. 18's lambda
metrics: [cw_fid, consistency, accuracy]
blocks:
  - &noisy {datasets: [cifar10], annotations: [sym40, asym40], methods: [delta]}
  - {<<: *noisy, vary: {method.elr_strength: 1.0}}
