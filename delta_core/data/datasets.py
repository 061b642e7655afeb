"""Images that are read by rows, so that a dataset need not fit in memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Rows: TypeAlias = NDArray[Any] | slice

ROWS_A_READ = 256
MOST_VALUES_A_READ = 2**27


class Images(Protocol):
    """N x channels x height x width images: an array, a memory map, or a reader of your own.

    A reader is indexed with an increasing array of row numbers, and returns an array of those rows.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class LazyImages:
    """Some rows of `source`, perhaps shrunk to `side`. They are only read when they are indexed."""

    source: Images
    rows: NDArray[np.int64]
    side: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        _, channels, height, width = self.source.shape
        return len(self), channels, self.side or height, self.side or width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Rows | int) -> NDArray[Any]:
        if isinstance(rows, tuple):
            raise ValueError("images on disk are read by whole rows, as in images[rows][:, 0]")
        wanted = self.rows[rows if isinstance(rows, slice) else np.asarray(rows)]
        if not wanted.size:
            return np.empty((0, *self.shape[1:]), np.uint8)
        # A disk is fastest in order, and HDF5 refuses any other.
        increasing, places = np.unique(wanted, return_inverse=True)
        pieces = [self._read(some) for some in in_parts(increasing)]
        return np.take(np.concatenate(pieces), places.reshape(wanted.shape), axis=0)

    def _read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        images = np.asarray(self.source[rows])
        return shrunk(images, self.side)[:] if self.side else images


def readable(images: Images) -> Images:
    """Return an array in memory as it is, and wrap anything else so that it is never read whole."""
    if isinstance(images, LazyImages):
        return images
    if type(images) is np.ndarray and not isinstance(images.base, np.memmap):
        return images.copy() if min(images.strides) < 0 else images  # torch refuses such a view.
    return LazyImages(images, np.arange(len(images)))


def subset(images: Images, rows: Rows) -> Images:
    if isinstance(images, LazyImages):
        return replace(images, rows=images.rows[rows])
    return images[rows]


def shrunk(images: Images, side: int) -> Images:
    """Make each pixel the mean of the area that it covers."""
    if isinstance(images, LazyImages):
        return replace(images, side=side)
    count, channels, height, width = images.shape
    planes = [
        np.asarray(Image.fromarray(plane).resize((side, side), Image.Resampling.BOX))
        for plane in images[:].reshape(-1, height, width)
    ]
    return np.array(planes, np.uint8).reshape(count, channels, side, side)


def rows_at_once(images: object, most_rows: int, most_values: int) -> int:
    """Large images come fewer at a time, but at least one. A list's items count as one value."""
    values = math.prod(getattr(images, "shape", ())[1:])
    return max(1, min(most_rows, most_values // max(1, values)))


def in_parts(
    images: Images | Sequence[Any], size: int = ROWS_A_READ, most_values: int = MOST_VALUES_A_READ
) -> Iterator[Any]:
    """Read `size` rows, or take that many items of a list, at a time."""
    size = rows_at_once(images, size, most_values)
    return (images[start : start + size] for start in range(0, len(images), size))
