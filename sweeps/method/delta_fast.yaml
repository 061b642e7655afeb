label: DELTA-fast (ours)
position: 5
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.DeltaFast
version: 3
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_report_: {ours: true, timing_remark: One call of DELTA-fast gives every class.}
remarks:
  clean: &remark DELTA-fast is not in the paper. One pass of its network gives every class.
  noisy: *remark
  ambiguous: *remark
  semi: *remark
_cost_: {trained: [classes]}
# The head has this many residual blocks, each of which runs for every class. One did not help the
# MLP, but photographs may need some.
network: {head_width: 64, head_blocks: 0}
kappa: 400.0
weighted_logits: true
class_prior: null
augment: null
cls_weight: 0.075
# With `live`, the posterior comes from the network's own logits. `ema` uses the moving average, and
# costs a second pass.
teacher: live
# This share of the noisy labels is hidden from the network. Its agreement with them, plus one
# standard error, caps the transition matrix's diagonal.
held_out_share: 0.1
transition_diagonal: 0.5
transition_momentum: 0.99
transition_floor: 0.5
