label: 1% Labels
position: 5
kind: semi
_target_: delta_core.corruptions.few_labels
rate: 0.01
