# DELTA-fast on a tiny U-Net, with the defaults of version 1, which lose classes, and with today's.
# The stored runs also have `extractor=judge`.

title: Collapsed classes
profile: small
vary:
  split: val
  resolution: 16
  steps: 1200
  batch_size: 32
  dataset: {variant: worst, train_images: 12000, val_per_class: 100}
  method.network: {width: 16, multipliers: [[1, 2]]}
  evaluation: {judge: convolutional, samples_per_class: 30, accuracy_images: 1000, noise_levels: 8}
blocks:
  - datasets: [cifar10n]
    annotations: [real]
    methods: [delta_fast]
    vary: {method.version: [1, 2]}
