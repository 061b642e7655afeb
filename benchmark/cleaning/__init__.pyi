from .library import CleanedLabels, clean_labels

__all__ = ["CleanedLabels", "clean_labels"]
