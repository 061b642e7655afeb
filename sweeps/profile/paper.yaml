# The paper's experiment (Appendix C): days of one A100 for a DELTA cell.
# kappa and cls_weight stay at the methods' own values, provisionally (docs/tuning.md).
extractor: inception
resolution: 32
steps: 200000
batch_size: 64
labelled_share: 0.5
split: test
evaluation:
  samples_per_class: null
  k: 3
  sampler_steps: 18
  noise_levels: 16
  interval_length: 6.4
  judge: linear
  classes: null
  accuracy_images: null
families:
  diffusion:
    network:
      _target_: delta_core.networks.DDPMpp
      width: 128
      multipliers: [2, 2, 2]
      blocks: 4
      attention_sides: [16]
      dropout: 0.13
    lr: 0.001
    lr_ramp_share: 0.05
    lr_decay_share: 0.0
    ema_half_life_images: 500000.0
    ema_ramp: 0.05
# Defaults for some cells only. A later entry wins.
adjustments:
  - datasets: [fashion_mnist, fashion_mini]
    set: {resolution: 28, batch_size: 128}
  - datasets: [imagenette]
    set: {resolution: 64, batch_size: 16, method.network.multipliers: [1, 2, 2, 2]}
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
