# DELTA with the changes to Eq. 11 that did best on held-out images (docs/tuning.md). On labels that
# are not noisy it is `delta`.

label: DELTA-tuned (ours)
position: 4
remarks:
  noisy: >-
    DELTA-tuned is not in the paper. It is DELTA with our changes to Eq. 11, which had far more
    trials than any other method's settings.
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Delta
version: 1
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_report_: {ours: true}
_cost_: {trained: [shortlist], frozen: [classes]}
kappa: 50.0
weighted_logits: true
class_prior: null
augment: null
top_k: null
cls_weight: 0.4
posterior: elr
elr_strength: 2.0
elr_cls_scale: 0.1
elr_warmup_share: 0.25
transition_diagonal: 0.8
transition_momentum: 0.99
transition_floor: 0.5
elr_weights: teacher
