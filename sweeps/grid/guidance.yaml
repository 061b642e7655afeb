# What guidance gains in consistency, and what it costs in distance and coverage.

title: Guidance
metrics: [cw_fid, cw_coverage, consistency]
review_images: 500
vary:
  evaluation: {guidance: [1, 1.5, 2, 3, 5], sampler: ipndm, sampler_steps: 12, samples_per_class: 300, accuracy_images: 200}
blocks:
  - datasets: [cifar10]
    annotations: [labels1]
    methods: [delta, delta_fast]
