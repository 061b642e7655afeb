label: PRODEN
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.proden.Proden
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain]}
_declares_:
  position: 21
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], networks: 1}
