label: Sym-40%
position: 1
kind: noisy
_target_: delta_core.corruptions.symmetric
rate: 0.4
