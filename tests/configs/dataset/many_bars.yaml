label: Many bars
_target_: on_disk.many_bars
by_rows: true
val_per_class: 8
