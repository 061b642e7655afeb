# Small images and tiny networks, so that a cell takes minutes on two cores, offline. Its diffusion
# network is a residual MLP.

# This dataset takes the place of those that a grid names.
substitute_dataset: fashion_mini
# Real and generated images are compared in this network's features.
extractor: judge
# Images are averaged down to this many pixels a side. `paper` and `small` take 28 for Fashion-MNIST
# and 64 for Imagenette.
resolution: 14
# Training takes this many steps. Warm-ups and schedules are shares of the run, so they scale with
# it. If you type it, it also applies to a method's stages.
steps: 2000
# Each step takes this many images. `paper` and `small` take 128 for Fashion-MNIST and 16 for
# Imagenette.
batch_size: 64
# At least this share of a batch comes from labelled images. For a semi-supervised classifier it is
# the exact share.
labelled_share: 0.5
# `test` scores on the test set. `val` holds `dataset.val_per_class` images of each class out of
# training, and scores on those alone.
split: test
# If this names a diffusers `AutoencoderKL`, diffusion methods work on its latents, not on pixels.
# `method.network=dit` sets it.
# autoencoder: null
evaluation:
  # By default there are as many samples in all as real images, up to 268 MB. Changing any
  # `evaluation` setting evaluates again, and does not retrain.
  samples_per_class: null
  # Density and coverage draw a ball around each real image, out to its k-th nearest neighbour.
  k: 3
  # The sampler takes this many steps. With Heun's, 18 steps are 35 network passes. iPNDM and the
  # methods `guided` and `guided_naive` take one pass a step.
  sampler_steps: ${default:Inference}
  # A diffusion model classifies an image from this many noise levels.
  noise_levels: ${default:Inference}
  # This is the length Delta of Eq. 15's interval. At 6.4, the interval runs from 0.01414 to
  # 6.41414.
  interval_length: ${default:Inference}
  # The judge is the classifier behind `consistency`. `convolutional` is the network of
  # `extractor=judge`. `linear` is linear discriminant
  # analysis on the extractor's features, fitted to the true labels.
  # judge: null
  # If this is set, only the first so many classes are sampled and compared.
  classes: null
  # If this is set, only so many evenly spaced images are classified. It also limits a diffusion
  # model's `labels.csv`.
  accuracy_images: null
  # This picks the classifier's noise levels. The default, `equal_mass`, is the paper's: equally
  # weighted quantiles inside Eq. 15's interval. `uniform` is Chen et al.'s grid, which in Table 5
  # has 124 even levels from 0.024 to 2.98, weighted by the training density times EDM's loss
  # weight. We leave out two slips in their released weights. `adaptive` is ours. It gives the
  # quantiles EDM's loss weight, and stops once a class clearly leads.
  # schedule: null
  # From the third level on, `adaptive` drops a class that trails the leader by this many standard
  # errors. The default was the most accurate of three on held-out images.
  # standard_errors: null
  # Noise of this level is added to the images to classify, whose pixels are in [-1, 1]. Only higher
  # levels are then used, and the errors are measured against an independent estimate of the clean
  # image. That is Chen et al.'s bound EPNDC in the limit of small steps, and with 16 levels it beat
  # three other targets on held-out images.
  # input_sigma: null
  # In place of the metrics, `schedules` computes Table 5 and `noise_levels` computes Figure 1.
  # study: null
  # The linear judge reads this pretrained model's features instead of the extractor's. It may not
  # be the encoder that taught the method.
  # judge_encoder: null
  # That model sees images at this many pixels a side.
  # judge_side: null
  # If this is set, the linear judge is fitted to about so many images, and tested on as many.
  # judge_images: null
  # `heun` is the paper's sampler. `ipndm` needs far fewer passes (docs/sampling.md).
  # sampler: null
  # A weight above 1 pushes samples towards their class. A weight of 1 is no guidance.
  # guidance: null
  # If this is set, as in [0.3,5], only the noise levels between these two are guided.
  # guidance_interval: null
  # With `split=val`, this adds the metric `likelihood`, which needs no true label.
  # likelihood: null
  # `render=true` fills this in with the run that turns samples of features into images.
  # renderer: null

# A method gets the settings of its `family`, unless its own file says otherwise.
families:
  diffusion:
    network:
      _target_: delta_core.networks.MLP
      # This is the MLP's hidden width, or the U-Net's number of channels before `multipliers`.
      width: 256
      # This many blocks of the MLP run once for each image, without seeing the class.
      blind_blocks: 1
      # This many blocks of the MLP then run once for each class.
      class_blocks: 2
      # This is the dropout probability. All classes of an image share one mask.
      dropout: 0.0
    # This is Adam's learning rate.
    lr: ${default:DiffusionSettings}
    # The rate rises over this share of the run, as in EDM.
    lr_ramp_share: ${default:DiffusionSettings}
    # The rate falls to zero over this last share of the run.
    lr_decay_share: ${default:DiffusionSettings}
    # This is the half-life of the moving average of the weights, which both teaches and is
    # evaluated.
    ema_half_life_images: ${default:DiffusionSettings}
    # The half-life is at most this share of the images seen so far, as in EDM.
    ema_ramp: ${default:DiffusionSettings}
  wide_resnet:
    network:
      _target_: baselines.WideResNet
      # The Wide-ResNet has 10, 16, 22, ... layers. The MLP of `latent` has this many hidden ones.
      depth: 10
      # Its channels are multiplied by this whole number.
      widen: 1
    # This is the weak augmentation. The page on methods lists the views.
    view: crop_half
    # The choices are `sgd` and `nesterov`, both with momentum 0.9, `plain_sgd` and `adam`.
    optimiser: adam
    # This is the learning rate.
    lr: 0.003
    # This is the optimiser's weight decay.
    weight_decay: 0.0001
    # This says whether biases and batch norm's parameters decay too.
    decay_vectors: false
    # `steps` multiplies the rate by `lr_factor` at each milestone. `linear` falls to zero from the
    # first milestone. `cosine` falls to `lr_factor` times the rate. `fixmatch` is a cosine that
    # ends at a fifth.
    lr_schedule: cosine
    # The milestones are shares of the run, such as [0.5,0.75].
    lr_milestones: []
    # `steps` and `cosine` lower the rate by this factor.
    lr_factor: 0.0
    # `cosine` runs this many times.
    lr_cycles: 1
  noise_level:
    network:
      _target_: baselines.NoiseLevelResNet
      # This family is for the helpers of TDSM and SBDC, which are ResNets for noised images. They
      # start with this many channels.
      width: 16
      # Each entry is the number of blocks at one resolution.
      blocks: [1, 1, 1]
    # This is Adam's learning rate.
    lr: 0.003
    # The rate rises over this share of the run.
    lr_ramp_share: 0.05
    # The rate falls to zero over this last share of the run.
    lr_decay_share: 0.5
    # Each of EDM's augmentations is applied with this probability.
    augment: null
# These give some datasets or methods other defaults. docs/formats.md describes them.
adjustments:
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
# These come after the adjustments. In `quick`, all classifiers share one budget and one optimiser.
recipes:
  # These are smaller, to shorten Table 1.
  - families: [diffusion]
    datasets: [fashion_mini]
    set:
      steps: ${default:SmallMLP}
      method.network.width: ${default:SmallMLP}
      method.network.blind_blocks: ${default:SmallMLP}
      method.network.class_blocks: ${default:SmallMLP}
  # The learned prior shares no table with those, so it keeps the larger size.
  - methods: [cond_prior]
    set: {steps: 2000, method.network: {width: 256, blind_blocks: 1, class_blocks: 2}}
  - methods: [elr]
    annotations: [asym40]
    set: {method.target_momentum: 0.9, method.strength: 1.0}
  - methods: [elr]
    datasets: [cifar100, cifar100n]
    set: {method.target_momentum: 0.9, method.strength: 7.0}
  - methods: [idgp, crdpll]
    datasets: [fashion_mnist, fashion_mini]
    set: {method.strong_view: cutout}
  # Each holds as many steps' images as in the published recipes.
  - methods: [pico, comatch]
    set: {method.queue_size: 2048, method.bank_size: 320}
  # These were chosen on held-out images (docs/tuning.md).
  - methods: [elr, coteaching, mixup, pencil]
    annotations: [sym40]
    set: {method.view: plain}
  - methods: [mixup, pencil]
    annotations: [asym40]
    set: {method.view: plain}
  - methods: [proden, idgp, pico, crdpll, dirk]
    annotations: [random, class_dependent]
    set: {method.view: plain}
  - methods: [dash, flexmatch, simmatch, softmatch]
    annotations: [labels10]
    set: {method.view: plain}
  - methods: [cad, cad_oracle]
    annotations: [sym40, asym40]
    set: {method.lr: 0.004}
  - methods: [cad, cad_oracle]
    set: {method.guidance: 0.5}
  - methods: [sbdc]
    set: {method.guidance: 9.0, method.least_sigma: 0.3}
