# The default `kappa` and `cls_weight` beside four other pairs, on held-out training images. Two
# change the logits' sharpness and keep the product, which is the strength of Eq. 10's gradient. Two
# change that strength alone. In `small` it trains DELTA-fast on the tiny U-Net of the grid
# `colour`, and the stored runs also have `extractor=judge`.

title: The logits' constants
metrics: [cw_fid, consistency, accuracy]
review_images: 100
vary: {split: val, evaluation.accuracy_images: 200}
blocks:
  - &mlp {datasets: [cifar10], annotations: [random], methods: [delta], not_in_profiles: [small]}
  - {<<: *mlp, vary: &softer {method: {kappa: 130.0, cls_weight: 0.23}}}
  - {<<: *mlp, vary: &sharper {method: {kappa: 1200.0, cls_weight: 0.025}}}
  - {<<: *mlp, vary: {method.cls_weight: [0.025, 0.23]}}
  - &unet
    datasets: [cifar10]
    annotations: [random]
    methods: [delta_fast]
    profiles: [small]
    vary: &tiny
      resolution: 12
      steps: 1500
      batch_size: 32
      dataset: {train_images: 22000, val_per_class: 200}
      method.network: {width: 16, multipliers: [[1, 2]]}
      evaluation: {judge: convolutional, samples_per_class: 100, noise_levels: 8}
  - {<<: *unet, vary: {<<: [*tiny, *softer]}}
  - {<<: *unet, vary: {<<: [*tiny, *sharper]}}
  - {<<: *unet, vary: {<<: *tiny, method.cls_weight: [0.025, 0.23]}}
