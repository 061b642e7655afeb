label: 10% Labels
position: 6
kind: semi
_target_: delta_core.corruptions.few_labels
rate: 0.1
