label: Bars
_target_: toys.bars
per_class: 40
val_per_class: 8
flips: [[0, 1]]
