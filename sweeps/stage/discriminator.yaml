family: noise_level
_target_: baselines.diffusion.discriminator.Discriminator
version: 1
_declares_:
  cost: {trained: [1], networks: 1}

# The network gives one logit for a pair of an image and a label.
network: {reads_labels: true}
# Two pairs are blended with a weight drawn from Beta(alpha, alpha).
mixing_alpha: ${default:DiscriminatorSettings}
# This share of each batch is blended.
mixed_share: ${default:DiscriminatorSettings}
