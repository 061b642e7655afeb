label: By corner
kind: noisy
_target_: on_disk.by_corner
below: 20
