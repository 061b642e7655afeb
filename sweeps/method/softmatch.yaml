label: SoftMatch
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.softmatch.SoftMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], unlabelled_weight: {factor: 4}}
_declares_:
  position: 35
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [2], labelled: [1]}

strong_view: ${default:SoftMatchSettings}
ema_momentum: ${default:SoftMatchSettings}
unlabelled_weight: ${default:SoftMatchSettings}
# This is the momentum of the running mean and variance of the confidences.
statistics_momentum: ${default:SoftMatchSettings}
# The Gaussian weight is this many times narrower than the spread of the confidences.
n_sigma: ${default:SoftMatchSettings}
