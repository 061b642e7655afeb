"""Cross-entropy on a target that is uniform over the candidates: the control for candidate sets."""

from baselines.noisy.ce import CE


class UniformCE(CE):
    takes = frozenset({"clean", "ambiguous"})
