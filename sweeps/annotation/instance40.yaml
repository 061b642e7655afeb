# Noisy labels that depend on the image (Chen et al., 2021). A small classifier of raw pixels, which
# no method sees, gives each image its strongest wrong class. The images where that is strongest
# take it.

label: Inst-40%
position: 10
kind: noisy
_target_: benchmark.datasets.stress.instance_labels
# This share of the labels is wrong.
rate: 0.4
