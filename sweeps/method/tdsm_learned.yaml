# This variant learns the transition matrix, as the one of least volume that explains the labels.

label: TDSM (learned matrix)
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.tdsm.TDSM
version: 1
_search_: {lr: {factor: 4}}
_declares_:
  position: 44
  report: {section: table2}
  # How many other classes pass the threshold depends on the data, so 3 is a guess.
  cost: {trained: [1], frozen: [3], stages: {classifier: {in_training: 1}}}

kappa: ${default:TDSMSettings}
class_prior: ${default:TDSMSettings}
augment: ${default:TDSMSettings}
skip_threshold: ${default:TDSMSettings}
# This classifier of noised images is trained first, with the matrix.
classifier: {_stage_: learned_transition}
