# The paper's datasets as a frozen encoder's features, with small MLPs. Once the features are
# cached, a cell takes under a minute on one core. docs/latent.md explains it.

extractor: space
# Methods train on, generate and classify points of this space in place of images.
space:
  # This is any image model of the `transformers` library, by its name or its folder.
  encoder: facebook/dinov2-small
  # The encoder sees each image at this many pixels a side.
  side: 168
  # This many principal components of the training images' features are kept.
  dims: 64
  # They are scaled together to this root mean square, which is the one that EDM assumes.
  rms: 0.5
resolution: 32 # Figures show photographs at this size.
steps: 1000
batch_size: 256
labelled_share: 0.5
split: test
evaluation:
  samples_per_class: 300
  k: 3
  sampler_steps: 32 # 18 inflate the samples' variance, which density punishes
  noise_levels: ${default:Inference}
  interval_length: ${default:Inference}
  judge: linear
families:
  diffusion:
    network:
      _target_: delta_core.networks.MLP
      width: 256
      blind_blocks: 1
      class_blocks: 1
      dropout: 0.0
    lr: ${default:DiffusionSettings}
    lr_ramp_share: ${default:DiffusionSettings}
    lr_decay_share: ${default:DiffusionSettings}
    ema_half_life_images: ${default:DiffusionSettings}
    ema_ramp: ${default:DiffusionSettings}
  wide_resnet:
    network:
      _target_: baselines.ClassifierMLP
      # This is the width of the MLP's hidden layers.
      width: 128
      depth: 2
    view: crop_half
    optimiser: adam
    lr: 0.001
    weight_decay: 0.0001
    decay_vectors: false
    lr_schedule: cosine
    lr_milestones: []
    lr_factor: 0.0
    lr_cycles: 1
  noise_level:
    network:
      _target_: baselines.NoiseLevelMLP
      width: 128
      # The MLP has this many hidden layers that the noise level shifts, and one more.
      depth: 2
    lr: 0.003
    lr_ramp_share: 0.05
    lr_decay_share: 0.5
    augment: null
adjustments:
  # Encoding is the only slow step, so only the first images are used. null gives them all.
  - datasets: [cifar10, cifar10n, plcifar10]
    set: {dataset: {train_images: 10000, test_images: 3000, val_per_class: 200}}
  - datasets: [fashion_mnist]
    set: {resolution: 28, dataset: {train_images: 6000, test_images: 2000, val_per_class: 150}}
  - datasets: [fashion_mini]
    set: {resolution: 28}
  - datasets: [imagenette]
    set: {resolution: 64, dataset.side: 160}
  # These have fewer training images, and get fewer steps to shorten Tables 1 and 3.
  - datasets: [fashion_mnist, imagenette]
    set: {steps: 600}
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
recipes:
  # With one strong view for all, each image is encoded three times and no more.
  - families: [wide_resnet]
    set: {steps: 600, method.strong_view: randaugment}
  - methods: [elr]
    annotations: [asym40]
    set: {method.target_momentum: 0.9, method.strength: 1.0}
  - methods: [elr]
    datasets: [cifar100, cifar100n]
    set: {method.target_momentum: 0.9, method.strength: 7.0}
  # Each holds about the share of the training set that it does in the published recipes.
  - methods: [pico, comatch]
    set: {method.queue_size: 1536, method.bank_size: 512}
  # These were chosen on held-out images (docs/tuning.md).
  - methods: [sbdc]
    set: {method.guidance: 3.0, method.least_sigma: 0.3}
  - methods: [rtdc]
    set: {method.lr: 0.00139, method.switch_share: 0.264}
  - methods: [ce]
    set: {method.lr: 0.000511}
  - methods: [dash, comatch, flexmatch, simmatch, softmatch]
    set: {method: {lr: 0.00235, view: plain}}
  - methods: [dash, softmatch]
    set: {method.unlabelled_weight: 1.91}
  - methods: [comatch, flexmatch, simmatch]
    set: {method.threshold: 0.913}
