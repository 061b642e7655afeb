# The true labels of the classes that `open_set` keeps, without its images of no class.

label: Open set, clean
position: 17
kind: clean
_target_: benchmark.datasets.stress.closed_set
# This share of the classes is removed.
stray_share: 0.2
