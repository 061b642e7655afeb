"""The form that every dataset takes once it is loaded. Its images are read by rows."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.importing.conversion import decode_images
from benchmark.datasets.importing.problems import printable
from benchmark.datasets.importing.row_facts import LeftOut, RowFacts
from benchmark.errors import UserError
from delta_core.data.datasets import Images, Rows, in_parts, readable, shrunk, subset
from delta_core.data.decoding import FULL_DEPTH
from delta_core.data.looks import DIGEST_BYTES, Looks
from delta_core.data.votes import Votes


@dataclass(frozen=True)
class ImageArray:
    """Images for an encoder, which `read` returns at their own size whatever side it wants."""

    images: Images

    def __getitem__(self, rows: Rows) -> ImageArray:
        return ImageArray(subset(self.images, rows))

    @cached_property
    def digests(self) -> NDArray[np.uint8]:
        """Return a row of hash bytes for each image, which depends on its pixels alone."""
        shape = repr(self.images.shape[1:]).encode()
        images = (image for part in in_parts(self.images) for image in part)
        each = [hashlib.sha256(shape + x.tobytes()).digest()[:DIGEST_BYTES] for x in images]
        return np.frombuffer(b"".join(each), np.uint8).reshape(-1, DIGEST_BYTES)

    def read(self, side: int) -> NDArray[np.uint8]:
        return self.images[:]


@dataclass(frozen=True)
class ImageFiles:
    """A user's files, which `read` decodes as central squares, or else `whole`."""

    root: Path
    names: NDArray[np.object_]
    looks: Looks
    bit_depth: int | None = None
    whole: bool = False

    def __getitem__(self, rows: Rows) -> ImageFiles:
        return replace(self, names=self.names[rows], looks=self.looks[rows])

    @property
    def digests(self) -> NDArray[np.uint8]:
        """Features are cached by these. A whole picture that is not square has its bits flipped."""
        differs = self.whole & np.not_equal(*self.looks.sizes.T)
        return np.where(differs[:, None], ~self.looks.digests, self.looks.digests)

    def read(self, side: int) -> NDArray[np.uint8]:
        depth = self.bit_depth or FULL_DEPTH
        made = decode_images(self.root, self.names.tolist(), side, depth, self.whole)
        for row in np.flatnonzero((made.digests != self.looks.digests).any(axis=1)).tolist():
            why = made.faults.get(row, "has changed since this cell was planned")
            path = printable(str(self.root / self.names[row]))
            raise UserError(f"{path} {why}. Mend or remove it, and run the command again.")
        return made.images


Originals: TypeAlias = ImageArray | ImageFiles

NO_CLASS = -2  # This is the true label of an image that is known to show none of the classes.


@dataclass(frozen=True, eq=False)
class Split:
    """N x channels x height x width uint8 images, and their true class indices or -1 if unknown.

    `images` may be an array, a `np.memmap`, or any object with a length and a `shape` that returns
    an array when it is indexed with an array of row numbers. Only an array in memory is ever copied
    whole. Whichever it is, `split.images[rows]` reads some images and `split[rows]` is a subset.

    `given` is the N x classes mask of the labels that people gave them, where a dataset has those.
    If several people labelled each, that is their majority, and `votes` is as in `WeakLabels`.
    """

    images: Images
    labels: NDArray[np.int64]
    given: NDArray[np.bool_] | None = None
    files: NDArray[np.object_] | None = None
    source: Originals | None = None  # This is set if `images` are smaller copies.
    votes: Votes | None = None
    facts: RowFacts | None = None  # Only a user's folder has these.

    def __post_init__(self) -> None:
        if len(shape := self.images.shape) != 4 or shape[0] != len(self.labels):
            raise ValueError(
                f"{len(self.labels)} labels need images of the shape "
                f"({len(self.labels)}, channels, height, width), not {tuple(shape)}"
            )
        object.__setattr__(self, "images", readable(self.images))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> Split:
        given = None if self.given is None else self.given[rows]
        files = None if self.files is None else self.files[rows]
        source = None if self.source is None else self.source[rows]
        votes = None if self.votes is None else self.votes[rows]
        facts = None if self.facts is None else self.facts[rows]
        images = subset(self.images, rows)
        return Split(images, self.labels[rows], given, files, source, votes, facts)

    def groups(self) -> NDArray[np.int64]:
        """Give each image the first row that shows the same subject, as far as is known."""
        rows = np.arange(len(self))
        copies = self.source.looks.copies if isinstance(self.source, ImageFiles) else rows
        return rows if self.facts is None else self.facts.groups(copies)

    @cached_property
    def originals(self) -> Originals:
        return self.source or ImageArray(self.images)

    @property
    def truth_is_known(self) -> bool:
        return bool((self.labels >= 0).all())

    def spread(self, most: int | None) -> NDArray[np.int64]:
        """Choose up to `most` rows, evenly spaced because they may be sorted by class."""
        count = min(most or len(self), len(self))
        return np.arange(count) * len(self) // max(1, count)

    def first_of_each_class(self, count: int) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            chosen[np.flatnonzero(self.labels == label)[:count]] = True
        return chosen

    def resized(self, side: int) -> Split:
        height, width = self.images.shape[2:]
        if (height, width) == (side, side):
            return self
        if side > min(height, width):
            raise UserError(f"resolution={side} is above the images' own {height}x{width}")
        return replace(self, images=shrunk(self.images, side), source=self.originals)

    def at_own_size(self) -> Split:
        """Undo `resized`. A user's files have no common size, so they stay as they were decoded."""
        if isinstance(self.source, ImageArray):
            return replace(self, images=self.source.images, source=None)
        return self

    def sha256(self) -> str:
        return self._sha256

    @cached_property
    def _sha256(self) -> str:
        digest = hashlib.sha256(repr(self.images.shape).encode())
        for part in in_parts(self.images):
            digest.update(part.tobytes())
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class ImageSet:
    """A loader returns this. A loader with a keyword-only `site` gets the machine's settings."""

    train: Split
    test: Split
    class_names: tuple[str, ...]
    annotators: tuple[str, ...] = ()  # These names go with `votes`.
    left_out: tuple[LeftOut, ...] = ()
    # A corruption that thins or pollutes `train` puts here the images that samples should resemble.
    reference: Split | None = None

    @property
    def for_scoring(self) -> ImageSet:
        return self if self.reference is None else replace(self, train=self.reference)

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    def resized(self, side: int) -> ImageSet:
        return self.each_split(lambda split: split.resized(side))

    def each_split(self, change: Callable[[Split], Split]) -> ImageSet:
        reference = None if self.reference is None else change(self.reference)
        return replace(self, train=change(self.train), test=change(self.test), reference=reference)

    def first(self, train_images: int | None, test_images: int | None) -> ImageSet:
        """Keep only the first images of each split. None keeps them all."""
        for key, count, split in [
            ("train_images", train_images, self.train),
            ("test_images", test_images, self.test),
        ]:
            if count is not None and (type(count) is not int or not 0 < count <= len(split)):
                raise UserError(f"dataset.{key} must be between 1 and {len(split)}, not {count}")
        return replace(self, train=self.train[:train_images], test=self.test[:test_images])

    def held_out(self, per_class: int) -> ImageSet:
        """Replace the test set with images that leave training, for choosing settings on."""
        count, classes, groups = len(self.train), self.num_classes, self.train.groups()
        if self.train.truth_is_known:
            smallest = int(np.bincount(self.train.labels, minlength=classes).min())
            order = groups.argsort(kind="stable")
            each = [order[self.train.labels[order] == c][:per_class] for c in range(classes)]
            drawn = np.concatenate(each)
        else:  # The same number of images is drawn at random.
            smallest = count // classes
            drawn = np.random.RandomState(0).permutation(count)[groups].argsort()
            drawn = drawn[: per_class * classes]
        if not 0 < per_class < smallest:
            raise UserError(f"dataset.val_per_class must be between 1 and {smallest - 1}")
        if (held := np.isin(groups, groups[drawn])).all():
            raise UserError("the images form too few groups to hold some of them out")
        return replace(self, train=self.train[~held], test=self.train[held])

    def sha256(self) -> str:
        return hashlib.sha256((self.train.sha256() + self.test.sha256()).encode()).hexdigest()
