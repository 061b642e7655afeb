label: RTDC
takes: [clean, noisy]
family: diffusion
_target_: baselines.diffusion.rtdc.RTDC
version: 1
_search_: {lr: {factor: 4}, switch_share: {low: 0.1, high: 0.9}}
_declares_:
  position: 46
  report: {tuning_trials: 4, section: table2}
  cost: {trained: [1]}
  check: {switch_share: 0.7}

kappa: ${default:RTDCSettings}
class_prior: ${default:RTDCSettings}
augment: ${default:RTDCSettings}
# After this share of the run, the guessed labels stay fixed. On held-out images, 0.5 was the best
# of three values.
switch_share: ${default:RTDCSettings}
# An image's guess is updated with this momentum at each visit.
momentum: ${default:RTDCSettings}
