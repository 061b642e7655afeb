label: Mixup
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.mixup.Mixup
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], alpha: {factor: 4}}
_declares_:
  position: 11
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], networks: 1}

# Two images are blended with a weight drawn from Beta(alpha, alpha). At 0, nothing is blended.
alpha: ${default:MixupSettings}
