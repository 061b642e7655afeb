label: Stripes
_target_: stripes.load
version: 1
count: 64
val_per_class: 4
