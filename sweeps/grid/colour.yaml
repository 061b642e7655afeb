# Table 1's methods and ours on CIFAR-10, with a U-Net that two CPU cores can train. It scores on
# held-out training images. Add extractor=judge, since 12 pixels are too few for Inception.

title: Colour photographs
profile: small
vary:
  split: val
  resolution: 12
  steps: 1500
  batch_size: 32
  dataset: {variant: worst, train_images: 22000, val_per_class: 200}
  method.network: {width: 16, multipliers: [[1, 2]]}
  evaluation: {judge: convolutional, samples_per_class: 100, accuracy_images: 1000, noise_levels: 8}
blocks:
  - datasets: [cifar10]
    annotations: [random]
    methods: [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage_probe]
  - datasets: [cifar10n]
    annotations: [real]
    methods: [naive, vanilla, delta, delta_fast, delta_fast_probe, two_stage_probe]
  - datasets: [cifar10]
    annotations: [clean]
    methods: [edm]
