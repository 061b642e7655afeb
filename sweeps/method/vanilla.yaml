# Its settings got the same trials as DELTA's (docs/tuning.md).

label: Vanilla
position: 3
remarks:
  noisy: >-
    On noisy labels, DELTA's and Vanilla's defaults are not Eq. 11 as printed. They were chosen for
    generation, which costs Vanilla the most accuracy (docs/tuning.md).
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Vanilla
version: 1
_report_: {also_in: [table3, figure5]}
_cost_: {trained: [shortlist, 1], frozen: [classes]}
kappa: 196.0
weighted_logits: null
class_prior: null
augment: null
top_k: null
cls_weight: 0.2
posterior: elr
elr_strength: 7.0
elr_cls_scale: 0.05
elr_warmup_share: 0.25
transition_diagonal: 0.8
transition_momentum: 0.99
transition_floor: null
