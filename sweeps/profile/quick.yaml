# Minutes on two cores, offline.
stand_in: fashion_mini # takes the place of a grid's image sets
extractor: judge
resolution: 14
steps: 2000
batch_size: 64
labelled_share: 0.5
split: test
evaluation:
  samples_per_class: null # null: as many samples in all as there are reference images
  k: 3
  sampler_steps: 18
  noise_levels: 16
  interval_length: 6.4
  judge: null
  classes: null
  accuracy_images: null
# What a method gets for its `family`, unless its own file says otherwise.
families:
  diffusion:
    network:
      _target_: delta_core.networks.MLP
      width: 256
      blind_blocks: 1
      class_blocks: 2
      dropout: 0.0
    lr: 0.002
    lr_ramp_share: 0.05
    lr_decay_share: 0.5
    ema_half_life_images: 500000.0
    ema_ramp: 0.05
adjustments:
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
