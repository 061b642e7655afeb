# What guidance gains in consistency, and what it costs in distance and coverage. With 40% of wrong
# labels DELTA-fast has little left to gain, so it is also run with 70%.

title: Guidance
metrics: [cw_fid, cw_coverage, consistency]
review_images: 500
vary:
  evaluation.guidance: [1, 1.5, 2, 3, 5]
  evaluation.sampler: ipndm
  evaluation.sampler_steps: 12
  evaluation.samples_per_class: 300
  evaluation.accuracy_images: 200
blocks:
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta, delta_fast]
  - datasets: [cifar10]
    annotations: [sym40]
    methods: [delta_fast]
    vary: {annotation.rate: 0.7}
