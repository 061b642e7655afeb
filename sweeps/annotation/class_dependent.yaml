label: Class-Dept.
position: 4
kind: ambiguous
_target_: delta_core.corruptions.class_dependent_sets
rate: 0.5
spread: 0.2
