# Candidate sets. Each holds the true class and some others, chosen at random.

label: Random
position: 3
kind: ambiguous
_target_: delta_core.corruptions.random_sets
# Each wrong class joins the set with this probability.
rate: 0.5
