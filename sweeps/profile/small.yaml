# The paper's data and metrics, with a DDPM++ of 1.2M parameters and a twentieth of the steps. It is
# meant for one GPU. On CIFAR-10 it counts 1/1,400 of the operations of `paper`, which is about 120
# hours of one CPU core.

defaults: [paper, _self_]
steps: ${default:SmallUNet}
families:
  diffusion:
    network:
      width: ${default:SmallUNet}
      multipliers: ${default:SmallUNet}
      blocks: ${default:SmallUNet}
      attention_sides: ${default:SmallUNet}
      dropout: ${default:SmallUNet}
    lr: ${default:DiffusionSettings}
    lr_decay_share: ${default:DiffusionSettings}
  wide_resnet:
    network: {depth: 28, widen: 2}
    view: crop
    optimiser: adam
    lr: 0.003
    weight_decay: 0.0001
    decay_vectors: false
    lr_schedule: cosine
    lr_milestones: []
    lr_factor: 0.0
    lr_cycles: 1
  noise_level:
    network: {width: 32, blocks: [1, 1, 1, 1]}
    lr: 0.003
    lr_decay_share: 0.5
# As in `quick`, all classifiers share one budget and one optimiser.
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
  # Each holds as many steps' images as in the published recipes.
  - methods: [pico, comatch]
    set: {method.queue_size: 2048, method.bank_size: 320}
