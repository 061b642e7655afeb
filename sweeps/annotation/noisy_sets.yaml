# Candidate sets that may lack the true class (Wang et al., 2023). No method is told so.

label: Noisy sets
position: 12
kind: ambiguous
_target_: delta_core.corruptions.noisy_sets
# The true class is left out with this probability. An empty set is drawn again.
rate: 0.2
# Each wrong class joins with this probability.
joining: 0.3
