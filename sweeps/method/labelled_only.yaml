label: Labelled only
takes: [clean, semi]
family: wide_resnet
_target_: baselines.semi.labelled_only.LabelledOnly
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_declares_:
  position: 30
  report: {section: table3}
  cost: {trained: [], labelled: [1]}

ema_momentum: ${default:AveragedSettings}
