family: noise_level
_target_: baselines.diffusion.discriminator.Discriminator
version: 1
_cost_: {trained: [1], networks: 1}
network: {reads_labels: true}
mixing_alpha: 0.2
mixed_share: 0.5
