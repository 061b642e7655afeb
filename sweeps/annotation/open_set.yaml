# Noisy labels among images of no class (Yao et al., 2021). The last classes are removed, and their
# training images stay, with labels that are drawn evenly. Only the other classes are tested.

label: Open set
position: 14
kind: noisy
_target_: benchmark.datasets.stress.open_set
# This is the probability that the label of a remaining class's image is wrong.
rate: 0.2
# This share of the classes is removed.
stray_share: 0.2
