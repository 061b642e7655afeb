# Candidate sets that depend on the image (Xu et al., 2021). Wrong classes join in proportion to
# their probabilities under the classifier of `instance40`.

label: Inst. sets
position: 11
kind: ambiguous
_target_: benchmark.datasets.stress.instance_sets
# The probabilities are scaled to this mean over all classes, and then capped at 1.
rate: 0.4
