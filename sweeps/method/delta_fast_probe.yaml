label: DELTA-fast + probe
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: baselines.diffusion.taught.TaughtDeltaFast
version: 1
_search_: {lr: {factor: 4}, cls_weight: {factor: 10}}
_declares_:
  position: 7
  report: {tuning_trials: 54, section: stress, ours: true}
  cost: {trained: [classes]}

# The head is twice as wide as in `delta_fast`.
network:
  head_width: 128
  head_blocks: 0
kappa: ${default:TaughtSettings}
weighted_logits: ${default:TaughtSettings}
class_prior: ${default:TaughtSettings}
augment: ${default:TaughtSettings}
# No posterior hangs on its logits, so Eq. 10 needs far less weight than in `delta_fast`.
cls_weight: ${default:TaughtSettings}
# This is fitted first, and gives each image its posterior.
probe: {_stage_: linear_probe}
