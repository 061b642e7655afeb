# Noisy labels that flip between the pairs of classes in the paper's Appendix C. Since only some
# classes flip, 16% of all labels are wrong on Fashion-MNIST, and 20% on CIFAR-10 and Imagenette.
# Only CIFAR-10's pairs look alike.

label: Asym-40%
position: 2
kind: noisy
_target_: delta_core.corruptions.asymmetric
# This is the probability that each flip is applied.
rate: 0.4
# The pairs come from the dataset's file.
flips: ${dataset.flips}
