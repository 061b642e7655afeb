"""What an image's pixels say without any network: whether it is a copy, blurred, dark or empty."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from delta_core.data.copies import LEAST_CONTRAST, THUMBNAIL_SIDE, Thumbnails, find_copies
from delta_core.data.datasets import Rows, in_parts
from delta_core.data.neighbours import Floats, Indices

DIGEST_BYTES = 16
SHARPNESS_SIDE = 128  # A larger picture is shrunk to this, about the size at which models see it.
DARKEST_PEAK = 40
# A picture is dark or blurred only next to the others, since a whole set may be so by nature.
DARK_SHARE, BLURRED_SHARE = 0.3, 0.55


class Look(NamedTuple):
    digest: NDArray[np.uint8]
    thumbnail: Thumbnails
    sharpness: float
    size: tuple[int, int]


UNREAD = Look(
    np.zeros(DIGEST_BYTES, np.uint8), np.zeros((THUMBNAIL_SIDE,) * 2, np.uint8), 0, (0, 0)
)


@dataclass(frozen=True, eq=False)
class Looks:
    """Each field has a row for each image. Those with the same number in `copies` are copies."""

    digests: NDArray[np.uint8]
    thumbnails: Thumbnails
    sharpness: Floats
    sizes: Indices
    copies: Indices

    @classmethod
    def of(cls, each: Sequence[Look]) -> Looks:
        digests, thumbnails, sharpness, sizes = map(np.array, zip(*each, strict=True))
        copies = find_copies(thumbnails, digests, sizes)
        return cls(digests, thumbnails, sharpness.astype(np.float32), sizes, copies)

    def __getitem__(self, rows: Rows) -> Looks:
        return Looks(*(field[rows] for field in vars(self).values()))

    def flaws(self) -> dict[str, NDArray[np.bool_]]:
        """Say which images are blurred, dark or empty. A later flaw explains the earlier ones."""
        flat = self.thumbnails.reshape(len(self.thumbnails), -1)
        contrast = np.concatenate([part.std(axis=1) for part in in_parts(flat)])
        peak = flat.max(axis=1)
        is_dark = peak < min(DARKEST_PEAK, DARK_SHARE * float(np.median(peak)))
        # A dark picture has little contrast, and yet shows something.
        least = np.minimum(LEAST_CONTRAST, 0.5 + peak / 20)
        return {
            "blurred": self.sharpness < BLURRED_SHARE * np.median(self.sharpness),
            "dark": is_dark,
            "empty": contrast < np.minimum(least, DARK_SHARE * np.median(contrast)),
        }


def digest_of(image: Image.Image) -> NDArray[np.uint8]:
    digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
    return np.frombuffer(digest[:DIGEST_BYTES], np.uint8)


def look_at(image: Image.Image) -> Look:
    size = tuple(min(side, SHARPNESS_SIDE) for side in image.size)
    grey = _squeezed(image.convert("L"), size)
    thumbnail = np.asarray(_squeezed(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)))
    return Look(digest_of(image), thumbnail, _sharpness(grey), image.size)


def _squeezed(image: Image.Image, size: Any) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def _sharpness(grey: Image.Image) -> float:
    """Compare the bends in brightness with the slopes. Cubes let the strongest edges decide."""
    if min(grey.size) < 3:
        return 1.0
    pixels = np.asarray(grey, np.float32)
    slopes, bends = (
        sum((np.abs(np.diff(pixels, order, axis)) ** 3).mean() for axis in (0, 1))
        for order in (1, 2)
    )
    return float((bends + 1e-3) / (slopes + 1e-3)) ** (1 / 3)
