# It has DELTA's settings, so that the two differ in the generative term alone.

label: Vanilla
position: 3
remarks:
  noisy: >-
    On noisy labels, DELTA and Vanilla use Eq. 11 with Eq. 18's lambda and ELR's clamp
    (docs/method.md).
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Vanilla
version: 3
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_report_: {also_in: [table3, figure5]}
_cost_: {trained: [shortlist, 1], frozen: [classes]}
kappa: 400.0
weighted_logits: true
class_prior: null
augment: null
top_k: null
cls_weight: 0.075
posterior: elr
elr_strength: 3.0
elr_cls_scale: 0.15
elr_warmup_share: 0.0
transition_diagonal: 0.8
transition_momentum: 0.99
transition_floor: 0.5
