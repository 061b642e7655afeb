# This variant is given the transition matrix.

label: TDSM
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.tdsm.TDSM
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 43
  report: {tuning_trials: 4, section: table2}
  # How many other classes pass the threshold depends on the data, so 3 is a guess.
  cost: {trained: [1], frozen: [3], stages: {classifier: {in_training: 1}}}

kappa: ${default:TDSMSettings}
class_prior: ${default:TDSMSettings}
augment: ${default:TDSMSettings}
# A class whose weight is below this is left out of the sum.
skip_threshold: ${default:TDSMSettings}
# This classifier of noised images is trained first.
classifier: {_stage_: known_transition}
