label: ELR
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.elr.ELR
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], strength: {factor: 4}}
_declares_:
  position: 13
  remarks:
    noisy: ELR's published settings depend on whether the noise is symmetric.
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], networks: 1}

# An image's running prediction is updated with this momentum at each visit. It is the source's
# beta.
target_momentum: ${default:ELRSettings}
# This weights the regulariser. It is the source's lambda. As published, the profiles change both
# settings for asymmetric noise and for CIFAR-100.
strength: ${default:ELRSettings}
