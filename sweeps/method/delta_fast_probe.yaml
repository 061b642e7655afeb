label: DELTA-fast + probe
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: baselines.diffusion.taught.TaughtDeltaFast
version: 1
_search_: {lr: {factor: 4}, cls_weight: {factor: 10}}
_declares_:
  position: 7
  report: {tuning_trials: 37, section: stress, ours: true}
  cost: {trained: [classes]}

# The head is twice as wide as in `delta_fast`.
network:
  head_width: 128
  head_blocks: 0
kappa: ${default:DeltaFastSettings}
weighted_logits: ${default:DeltaFastSettings}
class_prior: ${default:DeltaFastSettings}
augment: ${default:DeltaFastSettings}
# No posterior hangs on its logits, so Eq. 10 needs far less weight than in `delta_fast`.
cls_weight: 0.003
# This is fitted first, and gives each image its posterior.
probe: {_stage_: linear_probe}
