# A few correct labels. All other images have none.

label: 1% Labels
position: 5
kind: semi
_target_: delta_core.corruptions.few_labels
# Each class keeps this share of its labels, and at least one.
rate: 0.01
