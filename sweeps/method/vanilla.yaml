# It has DELTA's settings, so that the two differ in the generative term alone.

label: Vanilla
position: 3
remarks:
  noisy: >-
    On noisy labels, DELTA and Vanilla use Eq. 11 as printed, at a weight of our choice
    (docs/tuning.md).
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Vanilla
version: 2
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_versions_:
  1:
    kappa: 196.0
    weighted_logits: null
    transition_floor: null
    cls_weight: 0.2
    elr_strength: 7.0
    elr_warmup_share: 0.25
    remarks:
      noisy: Version 1 of DELTA and Vanilla is not Eq. 11 as printed, but our tuned reading of it.
_report_: {also_in: [table3, figure5]}
_cost_: {trained: [shortlist, 1], frozen: [classes]}
kappa: 50.0
weighted_logits: true
class_prior: null
augment: null
top_k: null
cls_weight: 0.4
posterior: elr
elr_strength: 1.0
elr_cls_scale: 0.05
elr_warmup_share: 0.0
transition_diagonal: 0.8
transition_momentum: 0.99
transition_floor: 0.5
