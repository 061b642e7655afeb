# This is `two_stage`, with `linear_probe` as its classifier for every kind of label.

label: Two-stage + probe
takes: [noisy, ambiguous, semi]
family: diffusion
_target_: baselines.diffusion.two_stage.TwoStage
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 8
  report: {tuning_trials: 23, section: stress, ours: true}
  cost: {trained: [1]}

kappa: ${default:DiffusionSettings}
class_prior: ${default:DiffusionSettings}
augment: ${default:DiffusionSettings}
classifier: {_stage_: linear_probe}
