# Noisy labels. A wrong label is equally likely to be any of the other classes.

label: Sym-40%
position: 1
kind: noisy
_target_: delta_core.corruptions.symmetric
# This is the probability that a label is wrong.
rate: 0.4
