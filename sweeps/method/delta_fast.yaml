label: DELTA-fast
takes: [clean, noisy, ambiguous, semi]
family: diffusion
_target_: delta_core.DeltaFast
version: 3
_search_: {lr: {factor: 4}, kappa: {factor: 4}, cls_weight: {factor: 10}}
_declares_:
  position: 5
  remarks:
    clean: &remark DELTA-fast is not in the paper. One pass of its network gives every class.
    noisy: *remark
    ambiguous: *remark
    semi: *remark
  report: {tuning_trials: 20, ours: true, timing_remark: One call of DELTA-fast gives every class.}
  cost: {trained: [shortlist]}

# The head has this many residual blocks, each of which runs for every class. One did not help the
# MLP, but photographs may need some.
network:
  head_width: ${default:DeltaFast}
  head_blocks: 0
kappa: ${default:DeltaFastSettings}
weighted_logits: ${default:DeltaFastSettings}
class_prior: ${default:DeltaFastSettings}
augment: ${default:DeltaFastSettings}
cls_weight: ${default:DeltaFastSettings}
# With `live`, the posterior comes from the network's own logits. `ema` uses the moving average, and
# costs a second pass.
teacher: ${default:DeltaFastSettings}
# This share of the noisy labels is hidden from the network. Its agreement with them, plus one
# standard error, caps the transition matrix's diagonal.
held_out_share: ${default:DeltaFastSettings}
transition_diagonal: ${default:DeltaFastSettings}
transition_momentum: ${default:DeltaFastSettings}
transition_floor: ${default:DeltaFastSettings}
# The head runs on only this many classes of an image: its label's, and those that it looks most
# like. By default that is 12 if there are more than 100 classes, and otherwise all of them.
shortlist: ${delta_bench.shortlist:}
