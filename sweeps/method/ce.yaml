label: CE
takes: [clean, noisy]
family: wide_resnet
_target_: baselines.noisy.ce.CE
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_declares_:
  position: 10
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], networks: 1}
