# It extends no built-in profile, so that it means the same in every release.
extractor: none
resolution: 8
steps: 8
batch_size: 8
labelled_share: 0.5
split: test
evaluation:
  {samples_per_class: 2, k: 3, sampler_steps: 2, noise_levels: 2, interval_length: 6.4}
families:
  diffusion:
    network:
      {_target_: delta_core.networks.MLP, width: 4, blind_blocks: 0, class_blocks: 1, dropout: 0.0}
    lr: 0.002
    lr_ramp_share: 0.05
    lr_decay_share: 0.5
    ema_half_life_images: 500000.0
    ema_ramp: 0.05
