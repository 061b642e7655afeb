"""From files, PIL images and arrays to the uint8 squares that a model takes.

The steps are those of the benchmark's importer, which cannot call this because it must not load
torch. A test holds the two to the same pixels.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

ValueRange = tuple[float, float]

MOST_PIXELS = 80_000_000  # of one file
ORIENTATION = 0x0112  # EXIF's tag, and what each of its values asks for
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
ROUNDING = 1e-3  # of a range, by which floats may leave it


def prepare(
    images: Any, side: int, channels: int | None = None, value_range: ValueRange | None = None
) -> Tensor:
    """N x channels x side x side, uint8, from one image or many, of any sizes.

    Each is turned upright, put on white, cut to its central square and averaged down. An array may
    have its channels first or last. Floats are in [-1, 1], unless `value_range` says otherwise.
    Without `channels`, there is one if all images are grey.
    """
    squares, least, greatest = [], [], []
    for one in each_image(images, channels):
        if isinstance(one, np.ndarray) and one.dtype.kind == "f":
            least.append(one.min())
        elif isinstance(one, np.ndarray) and one.dtype.kind in "iu":
            greatest.append(one.max())
        squares.append(_square(_rgb(one, value_range), side))
    if not squares:
        raise ValueError("there is no image")
    if least and min(least) >= 0 and value_range is None:
        raise ValueError(
            "these floats are never negative, so they may be in [0, 1] and not in [-1, 1]. "
            "Say which, as in value_range=(0, 1)."
        )
    if greatest and max(greatest) == 1 and value_range is None:
        raise ValueError(
            "these integers are only 0 and 1, which would be black. Give their range, as in "
            "value_range=(0, 1)."
        )
    rgb = np.stack(squares)
    if channels == 3 or (channels is None and (rgb != rgb[:, :1]).any()):
        return torch.from_numpy(rgb)
    return torch.from_numpy(np.einsum("nchw,c->nhw", rgb, LUMA).round().astype(np.uint8)[:, None])


def each_image(images: Any, channels: int | None = None) -> Iterator[Any]:
    """Paths, PIL images, and NumPy arrays of height x width x channels."""
    if isinstance(images, Tensor):
        images = images.detach().cpu()
        images = (images.float() if images.is_floating_point() else images).numpy()
    if isinstance(images, str | os.PathLike | Image.Image):
        yield images
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        yield from _channels_last(images, channels)
    elif isinstance(images, Iterable) and not isinstance(images, bytes):
        for one in images:
            yield from each_image(one, channels)
    else:
        raise TypeError(f"an image is a path, a PIL image or an array, not {type(images).__name__}")


def _channels_last(array: NDArray[Any], channels: int | None) -> NDArray[Any]:
    shape = array.shape
    if len(shape) == 3 and shape[2] > 4 and (shape[0] == 4 or (shape[0], channels) == (3, 1)):
        raise ValueError(
            f"an array of {shape} may be one colour image or several grey ones. "
            "Give it four axes, as N x channels x height x width."
        )
    if len(shape) == 3:  # one image, or many grey ones
        array = array[None] if shape[0] in (1, 3) or shape[2] in (1, 3, 4) else array[:, None]
    elif len(shape) == 2:
        array = array[None, None]
    if array.ndim == 4 and array.shape[1] in (1, 3, 4) and min(array.shape[2:]) > 3:
        return array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] in (1, 3, 4) and min(array.shape[1:3]) > 3:
        return array
    raise ValueError(
        f"an array of {shape} is not images. They are at least 4x4, with 1, 3 or 4 channels, "
        "as in N x channels x height x width or N x height x width x channels."
    )


def _rgb(image: Any, value_range: ValueRange | None) -> Image.Image:
    if isinstance(image, np.ndarray):
        pixels = _in_8_bits(image, value_range)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    elif not isinstance(image, Image.Image):
        with Path(image).open("rb") as file, Image.open(file) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise ValueError(f"{image} has more than the limit of {MOST_PIXELS:,} pixels")
            return _rgb(opened, value_range)
    image.load()  # which turns a TIFF, and removes its tag
    if (turn := TURNS.get(image.getexif().get(ORIENTATION, 1))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip them
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("an image has pixels whose range is not known. Use 8 or 16 bits.")
        image = Image.fromarray((pixels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_8_bits(pixels: NDArray[Any], value_range: ValueRange | None) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8 and value_range is None:
        return pixels
    low, high = value_range or {"f": (-1, 1), "b": (0, 1)}.get(pixels.dtype.kind, (0, 255))
    shares = (pixels.astype(np.float64) - low) / (high - low)
    if not -ROUNDING <= shares.min() <= shares.max() <= 1 + ROUNDING:
        raise ValueError(
            f"these {pixels.dtype} pixels run from {pixels.min():g} to {pixels.max():g}, which is "
            f"outside [{low:g}, {high:g}]. Give their range, as in value_range=(0, 255)."
        )
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)


def _square(image: Image.Image, side: int) -> NDArray[np.uint8]:
    short = min(image.size)
    left, top = (image.width - short) // 2, (image.height - short) // 2
    how = Image.Resampling.BOX if short >= side else Image.Resampling.BICUBIC
    square = image.crop((left, top, left + short, top + short)).resize((side, side), how)
    return np.asarray(square).transpose(2, 0, 1)
