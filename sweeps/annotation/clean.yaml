# The true labels.

label: Clean
position: 7
kind: clean
_target_: delta_core.corruptions.clean
