"""Weak labels, and what can be inferred from them about the true classes."""

from delta_core.labels.weak import LABEL_KINDS, WeakLabels, one_hot

__all__ = ["LABEL_KINDS", "WeakLabels", "one_hot"]
