label: Random
position: 3
kind: ambiguous
_target_: delta_core.corruptions.random_sets
rate: 0.5
