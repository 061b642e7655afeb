"""A split's images as they were before `resolution` shrank them. A frozen encoder sees these."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmark.errors import UserError
from benchmark.folders.findings import printable
from benchmark.folders.squares import DIGEST_BYTES, squares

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

    def __getitem__(self, rows: Rows) -> ImageFiles:
        return replace(self, names=self.names[rows], digests=self.digests[rows])

    def read(self, side: int) -> NDArray[np.uint8]:
        made = squares(self.root, self.names.tolist(), side)
        for row in np.flatnonzero((made.digests != self.digests).any(axis=1)).tolist():
            why = made.faults.get(row, "has changed since this cell was planned")
            path = printable(str(self.root / self.names[row]))
            raise UserError(f"{path} {why}. Mend or remove it, and run the command again.")
        return made.images


Originals: TypeAlias = ImageArray | ImageFiles
