# Minutes on two cores, offline.
substitute_dataset: fashion_mini # takes the place of a grid's image sets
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
  wide_resnet:
    network:
      _target_: baselines.WideResNet
      depth: 10
      widen: 1
    view: crop_half
    optimiser: adam
    lr: 0.003
    weight_decay: 0.0001
    decay_vectors: false
    lr_schedule: cosine
    lr_milestones: []
    lr_factor: 0.0
    lr_cycles: 1
  noise_level:
    network:
      _target_: baselines.NoiseLevelResNet
      width: 16
      blocks: [1, 1, 1]
    lr: 0.003
    lr_ramp_share: 0.05
    lr_decay_share: 0.5
    augment: null
adjustments:
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
# All classifiers share one budget and one optimiser.
recipes:
  - methods: [elr]
    annotations: [asym40]
    set: {method.target_momentum: 0.9, method.strength: 1.0}
  - methods: [elr]
    datasets: [cifar100, cifar100n]
    set: {method.target_momentum: 0.9, method.strength: 7.0}
  - methods: [idgp, crdpll]
    datasets: [fashion_mnist, fashion_mini]
    set: {method.strong_view: cutout}
  # As many steps' images as in the published recipes.
  - methods: [pico, comatch]
    set: {method.queue_size: 2048, method.bank_size: 320}
  # Chosen on held-out images (docs/tuning.md).
  - methods: [cad, cad_oracle]
    set: {method.guidance: 0.5}
  - methods: [sbdc]
    set: {method.guidance: 9.0, method.least_sigma: 0.3}
