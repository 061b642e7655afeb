# The paper's experiment (Appendix C), at an estimated several days of one A100 for a DELTA cell.
# `kappa` and `cls_weight` are the methods' own, which follow the data's size (docs/tuning.md).
#
# The U-Net is DDPM++ in EDM's layout for CIFAR-10. The paper gives no layout for other sizes, so
# Fashion-MNIST uses the same one at 28x28, and Imagenette uses EDM's for 64x64. CIFAR-100N gets
# CIFAR-10's batch size. Each classifier is a WRN-40-10, trained with its authors' released recipe.
# The file lists the recipes.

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
      # Each entry is a level of the U-Net, with this many times `width` channels.
      multipliers: [2, 2, 2]
      # Each level of the U-Net has this many residual blocks.
      blocks: 4
      # The U-Net has attention at these resolutions, and in its middle block.
      attention_sides: [16]
      dropout: 0.13
    lr: 0.001
    lr_ramp_share: 0.05
    lr_decay_share: 0.0
    ema_half_life_images: 500000.0
    ema_ramp: 0.05
  wide_resnet:
    network:
      _target_: baselines.WideResNet
      depth: 40
      widen: 10
    view: crop
    optimiser: sgd
    lr: 0.1
    weight_decay: 0.0001
    decay_vectors: true
    lr_schedule: steps
    lr_milestones: [0.5, 0.75]
    lr_factor: 0.1
    lr_cycles: 1
  noise_level:
    network:
      _target_: baselines.NoiseLevelResNet
      width: 64
      blocks: [2, 2, 2, 2]
    lr: 0.001
    lr_ramp_share: 0.05
    lr_decay_share: 0.0
    augment: 0.12
# These are defaults for some cells only. A later entry wins.
adjustments:
  - datasets: [fashion_mnist, fashion_mini]
    set: {resolution: 28, batch_size: 128}
  - datasets: [imagenette]
    set: {resolution: 64, batch_size: 16, method.network.multipliers: [1, 2, 2, 2]}
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
  - methods: [renderer_unet]
    set: {steps: 20000, batch_size: 128, method.lr: 0.0001}
  - methods: [renderer_dit, renderer_pixels]
    set: {steps: 40000, batch_size: 128}
# The paper gives no recipe for its classifiers, so each has the one that its authors released;
# those for few labels are the USB benchmark's. Epochs become steps at the recipe's batch size, so
# double `steps` if you halve `batch_size`. Co-teaching and PRODEN were published without
# augmentation, and `method.view=crop` gives them some. A classifier with no recipe gets the
# profile's steps and its family's optimiser.
recipes:
  - methods: [ce, mixup, uniform_ce]
    epochs: 200
    set: {batch_size: 128, method.view: crop_black}
  - methods: [coteaching]
    epochs: 200
    set:
      batch_size: 128
      method:
        {view: plain, optimiser: adam, lr: 0.001, weight_decay: 0.0, lr_schedule: linear,
         lr_milestones: [0.4]}
  - methods: [coteaching]
    datasets: [cifar100, cifar100n]
    set: {method.lr_milestones: [0.5]}
  - methods: [elr]
    epochs: 150
    set:
      batch_size: 128
      method:
        {view: crop_black, lr: 0.02, weight_decay: 0.001, lr_schedule: cosine, lr_cycles: 15,
         lr_factor: 0.05}
  - methods: [elr]
    annotations: [asym40]
    epochs: 120
    set:
      method:
        {target_momentum: 0.9, strength: 1.0, lr_schedule: steps, lr_milestones: [0.33333, 0.66667],
         lr_factor: 0.01}
  - methods: [elr]
    datasets: [cifar100, cifar100n]
    epochs: 150
    set:
      method:
        {target_momentum: 0.9, strength: 7.0, lr_schedule: steps, lr_milestones: [0.53333, 0.8],
         lr_factor: 0.01}
  - methods: [pencil]
    epochs: 320
    set:
      batch_size: 128
      method: {view: crop_black, lr: 0.06, finetune_lr: 0.2, lr_milestones: [0.75, 0.875]}
  - methods: [sieve] # This is a stage of SBDC.
    epochs: 100
    set: {batch_size: 64, method: {optimiser: plain_sgd, weight_decay: 0.0, lr_milestones: [0.55]}}
  - methods: [known_transition, learned_transition] # These are TDSM's, which see 200M images.
    set: {steps: 195313, batch_size: 1024}

  - methods: [proden]
    epochs: 500
    set: {batch_size: 256, method: {view: plain, lr: 0.05, weight_decay: 0.001, lr_milestones: []}}
  - methods: [proden]
    datasets: [fashion_mnist, fashion_mini]
    set: {method: {lr: 0.01, weight_decay: 0.00001}}
  - methods: [idgp]
    epochs: 506 # Each network warms up for 3.
    set:
      batch_size: 256
      method:
        {view: plain, strong_copies: 2, warmup_share: 0.00593, ramp_share: 0.19763,
         f_temperature: 1.9518, g_temperature: 5.9057, alpha: 10.0, gamma: 0.01, theta: 0.001,
         lr: 0.05, g_lr: 0.01, g_weight_decay: 0.00001, lr_milestones: []}
  - methods: [idgp]
    datasets: [fashion_mnist, fashion_mini]
    epochs: 510
    set:
      method:
        {view: crop, warmup_share: 0.0098, ramp_share: 0.19608, f_temperature: 4.9446,
         g_temperature: 4.4169, alpha: 100.0, theta: 0.1, lr: 0.001, g_lr: 0.001,
         g_weight_decay: 0.001}
  - methods: [pico]
    epochs: 800
    set:
      batch_size: 256
      method: {view: pico_weak, lr: 0.01, weight_decay: 0.001, lr_schedule: cosine, lr_factor: 0.001}
  - methods: [crdpll]
    epochs: 200
    set: {batch_size: 64}
  - methods: [dirk]
    epochs: 500
    set:
      batch_size: 64
      method:
        {view: autoaugment, lr: 0.01, weight_decay: 0.001, lr_schedule: cosine, lr_factor: 0.001}
  - methods: [idgp, crdpll]
    datasets: [fashion_mnist, fashion_mini]
    set: {method.strong_view: cutout}
  - methods: [dirk]
    datasets: [fashion_mnist, fashion_mini]
    set: {method.view: cutout}

  - methods: [labelled_only, dash, comatch, flexmatch, simmatch, softmatch]
    set:
      steps: 1048576
      batch_size: 512
      labelled_share: 0.125 # That is 64 labelled images and 448 others.
      method:
        {optimiser: nesterov, lr: 0.03, weight_decay: 0.0005, decay_vectors: false,
         lr_schedule: fixmatch}
  - methods: [dash]
    set: {steps: 1050624} # This includes its warm-up.
