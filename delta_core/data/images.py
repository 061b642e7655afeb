"""From images as a program holds them to the uint8 squares that a model takes."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from delta_core.data import decoding

ValueRange = tuple[float, float]

ROUNDING = 1e-3  # Floats may leave their range by this share of it.


def prepare(
    images: Any,
    side: int,
    channels: int | None = None,
    value_range: ValueRange | None = None,
    decoder: decoding.Decoder | None = None,
) -> Tensor:
    """Return N x channels x side x side pixels, from one image or many, of any sizes.

    An array may have its channels first or last. Floats are in [-1, 1], unless `value_range` says
    otherwise. The `decoder` knows how many bits 16-bit files and arrays use. Without `channels`,
    there is one if all images are grey.
    """
    squares = []
    for name, image in decoded(images, channels, value_range, decoder or decoding.Decoder()):
        if isinstance(image, decoding.ImageError):
            raise ValueError(f"{name} {image}") from image
        squares.append(decoding.square_pixels(image, side))
    if (rgb := np.stack(squares)).max() <= decoding.DARK:
        warnings.warn(decoding.NEARLY_BLACK, stacklevel=3)
    return torch.from_numpy(decoding.with_channels(rgb, channels))


def decoded(
    images: Any, channels: int | None, value_range: ValueRange | None, decoder: decoding.Decoder
) -> Iterator[tuple[Path | str, Image.Image | decoding.ImageError]]:
    """Yield each image's path or number, and its RGB picture or what is wrong with it.

    What only all the images together can show is raised after the last.
    """
    least, greatest, number = [], [], None
    for number, one in enumerate(_each_image(images, channels)):
        name = one if isinstance(one, Path) else f"image {number}"
        try:
            if isinstance(one, np.ndarray):
                least += [one.min()] if one.dtype.kind == "f" else []
                greatest += [one.max()] if one.dtype.kind in "iu" else []
                pixels = _in_8_bits(one, value_range, decoder)
                one = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", module="PIL"
                )  # The decoder checks sizes and tags.
                one = decoder.rgb(one)
        except decoding.ImageError as error:
            one = error
        yield name, one
    decoder.check_depth()
    if number is None:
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


def _each_image(images: Any, channels: int | None) -> Iterator[Any]:
    """Yield paths, PIL images, and NumPy arrays of height x width x channels."""
    if isinstance(images, Tensor):
        images = images.detach().cpu()
        images = (images.float() if images.is_floating_point() else images).numpy()
    elif hasattr(images, "__array__") and getattr(images, "ndim", 0) > 1:
        images = np.asarray(images)  # It may be HDF5's, JAX's or xarray's.
    elif hasattr(images, "to_pylist"):
        images = images.to_pylist()
    if isinstance(images, str | os.PathLike | Image.Image):
        yield images if isinstance(images, Image.Image) else Path(images)
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        yield from _channels_last(images, channels)
    elif isinstance(images, Iterable) and not isinstance(images, bytes):
        for one in images:
            yield from _each_image(one, channels)
    else:
        raise TypeError(f"an image is a path, a PIL image or an array, not {type(images).__name__}")


def _channels_last(array: NDArray[Any], channels: int | None) -> NDArray[Any]:
    shape = array.shape
    if len(shape) == 3 and shape[2] > 4 and (shape[0] == 4 or (shape[0], channels) == (3, 1)):
        raise ValueError(
            f"an array of {shape} may be one colour image or several grey ones. "
            "Give it four axes, as N x channels x height x width."
        )
    if len(shape) == 3:  # It is one image, or many grey ones.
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


def _in_8_bits(
    pixels: NDArray[Any], value_range: ValueRange | None, decoder: decoding.Decoder
) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8 and value_range is None:
        return pixels
    if pixels.dtype.name == "uint16" and value_range is None and decoder.bit_depth:
        return decoder.top_8_bits(pixels)
    low, high = value_range or {"f": (-1, 1), "b": (0, 1)}.get(pixels.dtype.kind, (0, 255))
    shares = (pixels.astype(np.float64) - low) / (high - low)
    if not -ROUNDING <= shares.min() <= shares.max() <= 1 + ROUNDING:
        raise ValueError(
            f"these {pixels.dtype} pixels run from {pixels.min():g} to {pixels.max():g}, which is "
            f"outside [{low:g}, {high:g}]. Give their range, as in value_range=(0, 255)."
        )
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)
