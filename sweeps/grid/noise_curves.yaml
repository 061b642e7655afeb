# Scores against the share of wrong labels, from none to four in five.

title: Scores against the noise rate
profile: latent
metrics: [cw_fid, coverage, accuracy]
review_images: 100
vary: {annotation.rate: [0.0, 0.2, 0.4, 0.6, 0.8]}
blocks:
  - datasets: [cifar10]
    annotations: [sym40, instance40]
    methods: [naive, delta, delta_fast, delta_fast_probe, two_stage_probe]
