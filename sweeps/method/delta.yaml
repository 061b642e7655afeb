# docs/method.md explains the settings, and docs/tuning.md how they were chosen.
label: DELTA
position: 4
remarks:
  noisy: >-
    On noisy labels, DELTA's and Vanilla's defaults are not Eq. 11 as printed. They were chosen for
    generation, which costs Vanilla the most accuracy (docs/tuning.md).
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Delta
version: 1
_report_: {also_in: [table2, table3, figure5], proposed: true}
_cost_: {trained: [shortlist], frozen: [classes]}
kappa: 196.0
class_prior: null
augment: null
top_k: null
cls_weight: 0.1
posterior: elr
elr_strength: 2.0
elr_cls_scale: 0.1
elr_warmup_share: 0.25
transition_diagonal: 0.8
transition_momentum: 0.99
elr_weights: teacher
