# The paper's data and metrics with a narrow DDPM++ and a twentieth of the steps, for one GPU.
defaults: [paper, _self_]
steps: 10000
families:
  diffusion:
    network:
      width: 32
      multipliers: [1, 2, 2]
      blocks: 1
      attention_sides: []
      dropout: 0.0
    lr: 0.002
    lr_decay_share: 0.5
