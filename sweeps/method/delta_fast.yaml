# docs/fast.md explains the settings, and docs/tuning.md how they were chosen.
label: DELTA-fast (ours)
position: 5
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.DeltaFast
version: 1
_report_: {ours: true, timing_remark: One call of DELTA-fast gives every class.}
remarks:
  clean: &remark DELTA-fast is not in the paper. One pass of its network gives every class.
  noisy: *remark
  ambiguous: *remark
  semi: *remark
_cost_: {trained: [classes]}
network: {head_width: 64, head_blocks: 0}
kappa: 196.0
class_prior: null
augment: null
cls_weight: 0.1
teacher: live
held_out_share: 0.1
transition_diagonal: 0.5
transition_momentum: 0.99
