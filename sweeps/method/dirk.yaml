label: DIRK
takes: [clean, ambiguous]
family: wide_resnet
_target_: baselines.ambiguous.dirk.Dirk
version: 1
_search_: {lr: {factor: 4}, view: [crop_half, plain], teacher_momentum: {low: 0.9, high: 0.999}}
_declares_:
  position: 25
  report: {tuning_trials: 4, section: table3}
  cost: {trained: [1], frozen: [1]}

# This is the momentum of the teacher's averaged weights.
teacher_momentum: ${default:DirkSettings}
