# Wrong labels, candidate sets and blanks together, as in a table that several people have made.

label: Mixed
position: 16
kind: noisy and ambiguous
_target_: delta_core.corruptions.mixed
# This is the probability that a single label is wrong.
rate: 0.4
# Each wrong class joins a set with this probability.
joining: 0.5
# This share of the images gets a set.
set_share: 0.3
# This share gets no label.
blank_share: 0.4
