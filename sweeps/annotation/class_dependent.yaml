# Candidate sets that depend on the true class. The classes after the true one join with the
# probabilities 0.7, 0.5, 0.3, 0.7 and so on. Appendix C calls its matrix circulant but prints two
# rows that are not, so we rotate its first row. Eq. 12 is not the exact posterior for these sets.

label: Class-Dept.
position: 4
kind: ambiguous
_target_: delta_core.corruptions.class_dependent_sets
# This is the middle one of the three probabilities.
rate: 0.5
# The other two lie this far above and below it.
spread: 0.2
