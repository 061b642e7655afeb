"""A dataset that is read by rows, and corruptions that see it, as a user would write them."""

from dataclasses import replace

import numpy as np
import torch

from benchmark.datasets import ImageSet, Split
from benchmark.diagnostics.method_checks import bars
from delta_core import WeakLabels, corruptions

MOST_ROWS = 256
reads = []


class Reader:
    """Like an HDF5 file, it takes only increasing rows. It notes how many, and refuses too many."""

    def __init__(self, images):
        self._images, self.shape = images, images.shape

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, rows):
        assert len(rows) <= MOST_ROWS
        assert (np.diff(rows) > 0).all()
        reads.append(len(rows))
        return self._images[rows]


def many_bars(data_dir, by_rows):
    data = bars(per_class=80)
    images, labels = data.train.images, data.train.labels
    both = Split(Reader(images) if by_rows else images, labels)
    return ImageSet(both[40:], both[:40], data.class_names)


def by_corner(data, seed, below):
    """An image whose first pixel is dark gets the first class."""
    is_dark = data.train.images[:][:, 0, 0, 0] < below
    labels = torch.from_numpy(np.where(is_dark, 0, data.train.labels))
    return data, WeakLabels.noisy(labels, data.num_classes)


def long_tail(data, seed, kept):
    """The last class keeps only its first images."""
    is_last = data.train.labels == data.num_classes - 1
    train = data.train[~is_last | data.train.first_of_each_class(kept)]
    labels = corruptions.symmetric(torch.from_numpy(train.labels), data.num_classes, seed)
    return replace(data, train=train), labels
