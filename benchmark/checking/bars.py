"""A dataset so small and plain that a method can be tried on it in a second."""

from pathlib import Path

import numpy as np

from benchmark.datasets.image_set import ImageSet, Split


def bars(data_dir: Path | None = None, per_class: int = 40) -> ImageSet:
    """Class c is a bright row 2c on a noisy 8x8 ground."""
    rng = np.random.default_rng(0)

    def split(count: int) -> Split:
        labels = np.arange(4 * count) % 4
        images = rng.integers(0, 60, (len(labels), 1, 8, 8), dtype=np.uint8)
        images[np.arange(len(labels)), 0, 2 * labels] = 230
        return Split(images, labels)

    return ImageSet(split(per_class), split(10), ("top", "high", "low", "$x_$ bottom"))
