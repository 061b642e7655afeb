# The true labels of the images that `long_tail` keeps.

label: Long tail, clean
position: 18
kind: clean
_target_: benchmark.datasets.stress.long_tail
# At 0, no wrong class joins a label.
rate: 0.0
# This is as in `long_tail`.
imbalance: 100.0
