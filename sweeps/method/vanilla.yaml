label: Vanilla
position: 3
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.Vanilla
version: 1
kappa: 196.0
class_prior: null
cls_weight: 0.1
posterior: elr
elr_strength: 1.0
elr_cls_scale: 1.0
elr_warmup_share: 0.0
transition_diagonal: 0.8
transition_momentum: 0.99
