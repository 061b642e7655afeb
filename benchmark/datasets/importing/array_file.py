"""Images in a .npy file that is written and read by rows, for a set that does not fit in memory.

A memory map would do too, but every page that it has read counts towards a job's memory.
"""

import math
import os
import weakref
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from benchmark.support.files import errors_naming


class ArrayFile:
    """It holds N x channels x height x width uint8 images. Threads may share it."""

    def __init__(self, path: Path, new_shape: tuple[int, ...] | None = None) -> None:
        """Open the file, or make one of `new_shape`. It stays open if it is renamed or deleted."""
        mapped = open_memmap(path, "w+" if new_shape else "r", np.uint8, new_shape)
        self.shape: tuple[int, ...] = mapped.shape
        self._path, self._start, self._row_bytes = path, mapped.offset, math.prod(self.shape[1:])
        self._file = os.open(path, os.O_RDWR if new_shape else os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> NDArray[np.uint8]:
        numbers = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        images = np.empty((len(numbers), *self.shape[1:]), np.uint8)
        for image, row in zip(images, numbers, strict=True):
            if os.preadv(self._file, [image.data], self._place(row)) != self._row_bytes:
                raise OSError(f"{self._path} has been cut short. Run the command again.")
        return images

    def __setitem__(self, row: int, image: NDArray[np.uint8]) -> None:
        left = image.tobytes()
        with errors_naming(self._path):
            while left:  # A disk that fills up takes a part, and refuses the rest.
                left = left[os.pwrite(self._file, left, self._place(row + 1) - len(left)) :]

    def sync(self) -> None:
        with errors_naming(self._path):
            os.fsync(self._file)

    def _place(self, row: int) -> int:
        return self._start + row * self._row_bytes
