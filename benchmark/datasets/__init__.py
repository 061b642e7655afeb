"""Datasets. A loader is a function (data_dir, its settings) -> `ImageSet`, named in its YAML."""

from benchmark.datasets.image_set import ImageSet, Split

__all__ = ["ImageSet", "Split"]
