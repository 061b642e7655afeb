"""The form that every dataset takes once it is loaded, with its images at their first size."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmark.datasets.importing.images import DIGEST_BYTES, FULL_DEPTH, decode_images
from benchmark.datasets.importing.problems import printable
from benchmark.errors import UserError
from delta_core.data.votes import Votes

Rows: TypeAlias = NDArray[Any] | slice


@dataclass(frozen=True)
class ImageArray:
    images: NDArray[np.uint8]

    def __getitem__(self, rows: Rows) -> ImageArray:
        return ImageArray(self.images[rows])

    @property
    def digests(self) -> NDArray[np.uint8]:
        """A row for each image, which depends on its pixels alone."""
        shape = repr(self.images.shape[1:]).encode()
        each = [hashlib.sha256(shape + x.tobytes()).digest()[:DIGEST_BYTES] for x in self.images]
        return np.frombuffer(b"".join(each), np.uint8).reshape(-1, DIGEST_BYTES)

    def read(self, side: int) -> NDArray[np.uint8]:
        """At their own size, whatever `side` is wanted."""
        return self.images


@dataclass(frozen=True)
class ImageFiles:
    """They are decoded a few at a time, so their size is no limit."""

    root: Path
    names: NDArray[np.object_]
    digests: NDArray[np.uint8]
    bit_depth: int | None = None

    def __getitem__(self, rows: Rows) -> ImageFiles:
        return replace(self, names=self.names[rows], digests=self.digests[rows])

    def read(self, side: int) -> NDArray[np.uint8]:
        made = decode_images(self.root, self.names.tolist(), side, self.bit_depth or FULL_DEPTH)
        for row in np.flatnonzero((made.digests != self.digests).any(axis=1)).tolist():
            why = made.faults.get(row, "has changed since this cell was planned")
            path = printable(str(self.root / self.names[row]))
            raise UserError(f"{path} {why}. Mend or remove it, and run the command again.")
        return made.images


Originals: TypeAlias = ImageArray | ImageFiles


@dataclass(frozen=True)
class Split:
    """N x channels x height x width images and their true class indices, or -1 where not known.

    `given` is the N x classes mask of the labels that people gave them, where a dataset has those.
    If several people labelled each, that is their majority, and `votes` is as in `WeakLabels`.
    """

    images: NDArray[np.uint8]
    labels: NDArray[np.int64]
    given: NDArray[np.bool_] | None = None
    files: NDArray[np.object_] | None = None
    source: Originals | None = None  # if `images` are smaller copies
    votes: Votes | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Split:
        given = None if self.given is None else self.given[rows]
        files = None if self.files is None else self.files[rows]
        source = None if self.source is None else self.source[rows]
        votes = None if self.votes is None else self.votes[rows]
        return Split(self.images[rows], self.labels[rows], given, files, source, votes)

    @property
    def originals(self) -> Originals:
        return self.source or ImageArray(self.images)

    @property
    def truth_is_known(self) -> bool:
        return bool((self.labels >= 0).all())

    def spread(self, most: int | None) -> NDArray[np.int64]:
        """So many rows, evenly spaced, since it may be sorted by class."""
        count = min(most or len(self), len(self))
        return np.arange(count) * len(self) // max(1, count)

    def first_of_each_class(self, count: int) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            chosen[np.flatnonzero(self.labels == label)[:count]] = True
        return chosen

    def resized(self, side: int) -> Split:
        """Each pixel becomes the mean of the area that it covers."""
        count, channels, height, width = self.images.shape
        if (height, width) == (side, side):
            return self
        if side > min(height, width):
            raise UserError(f"resolution={side} is above the images' own {height}x{width}")
        planes = [
            np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BOX))
            for plane in self.images.reshape(-1, height, width)
        ]
        images = np.stack(planes).reshape(count, channels, side, side)
        return replace(self, images=images, source=self.originals)

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(self.images.shape).encode())
        digest.update(self.images.tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class ImageSet:
    """What a loader returns. One with a keyword-only `site` is given the machine's settings."""

    train: Split
    test: Split
    class_names: tuple[str, ...]
    annotators: tuple[str, ...] = ()  # the names that go with `votes`

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    def resized(self, side: int) -> ImageSet:
        return replace(self, train=self.train.resized(side), test=self.test.resized(side))

    def first(self, train_images: int | None, test_images: int | None) -> ImageSet:
        """Only the first images of each split; None keeps them all."""
        for key, count, split in [
            ("train_images", train_images, self.train),
            ("test_images", test_images, self.test),
        ]:
            if count is not None and (type(count) is not int or not 0 < count <= len(split)):
                raise UserError(f"dataset.{key} must be between 1 and {len(split)}, not {count}")
        return replace(self, train=self.train[:train_images], test=self.test[:test_images])

    def held_out(self, per_class: int) -> ImageSet:
        """For choosing settings: training images take the test set's place, and leave training."""
        count, classes = len(self.train), self.num_classes
        if self.train.truth_is_known:
            smallest = int(np.bincount(self.train.labels, minlength=classes).min())
            held = self.train.first_of_each_class(per_class)
        else:  # as many, drawn at random
            smallest = count // classes
            held = np.random.RandomState(0).permutation(count) < per_class * classes
        if not 0 < per_class < smallest:
            raise UserError(f"dataset.val_per_class must be between 1 and {smallest - 1}")
        return replace(self, train=self.train[~held], test=self.train[held])

    def sha256(self) -> str:
        return hashlib.sha256((self.train.sha256() + self.test.sha256()).encode()).hexdigest()
