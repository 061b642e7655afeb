# The same as `labels1`, with ten times as many labels.

label: 10% Labels
position: 6
kind: semi
_target_: delta_core.corruptions.few_labels
# Each class keeps this share of its labels.
rate: 0.1
