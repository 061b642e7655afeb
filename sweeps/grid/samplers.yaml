# Heun's sampler with 35 network passes, and iPNDM with 12.

title: Samplers
metrics: [cw_fid, cw_coverage, consistency]
review_images: 500
vary: {evaluation.accuracy_images: 200}
blocks:
  - &delta {datasets: [cifar10], annotations: [random], methods: [delta]}
  - &fast {datasets: [cifar10], annotations: [sym40], methods: [delta_fast]}
  - {<<: *delta, vary: &ipndm {evaluation.sampler: ipndm, evaluation.sampler_steps: 12}}
  - {<<: *fast, vary: *ipndm}
