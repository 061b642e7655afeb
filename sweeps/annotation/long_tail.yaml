# Candidate sets on classes of very unequal sizes (Wang et al., 2022). Samples are still compared
# with all the training images, and the test set stays balanced.

label: Long tail
position: 15
kind: ambiguous
_target_: benchmark.datasets.stress.long_tail
# Each wrong class joins the set with this probability.
rate: 0.5
# The first class keeps this many times the share of its images that the last one keeps.
imbalance: 100.0
