label: FlexMatch
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.flexmatch.FlexMatch
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], threshold: {low: 0.7, high: 0.99}}
_declares_:
  position: 33
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [2], labelled: [1]}
  check: {threshold: 0.3}

strong_view: ${default:FlexMatchSettings}
ema_momentum: ${default:FlexMatchSettings}
unlabelled_weight: ${default:FlexMatchSettings}
threshold: ${default:FlexMatchSettings}
