"""Finding wrong labels, from features and weak labels alone."""

from benchmark.cleaning.library import CleanedLabels, clean_labels

__all__ = ["CleanedLabels", "clean_labels"]
