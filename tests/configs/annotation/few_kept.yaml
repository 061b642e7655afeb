label: Long tail
kind: noisy
_target_: on_disk.long_tail
kept: 5
