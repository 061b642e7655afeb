"""Decoding a folder's images into small squares: in memory, or on disk if they are many."""

import hashlib
import io
import logging
import math
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray
from PIL import Image

from benchmark.config.site import usable_cores
from benchmark.datasets.importing.array_file import ArrayFile
from benchmark.errors import UserError
from benchmark.support.files import file_lock, nearest_existing, partial_beside, write_atomically
from benchmark.support.terminal import size_text
from delta_core.data.datasets import Images, in_parts, readable
from delta_core.data.decoding import (
    CANNOT_OPEN,
    Decoder,
    ImageError,
    square_pixels,
    with_channels,
)
from delta_core.data.looks import DIGEST_BYTES, UNREAD, Looks, digest_of, look_at

log = logging.getLogger(__name__)

CONVERSION_VERSION = 4
MOST_BYTES_IN_MEMORY = 500_000_000  # The images are counted as if all were in colour.
CHUNK_IMAGES = 256
MOST_THREADS = 4
LARGE_FILE_BYTES = 50_000


@dataclass(frozen=True)
class DecodedImages:
    """`digests` are of the images at full size. `faults` says what is wrong with unread ones."""

    images: NDArray[np.uint8]
    digests: NDArray[np.uint8]
    faults: dict[int, str]


@dataclass(frozen=True)
class Converted:
    images: Images
    looks: Looks
    faults: dict[int, str]
    bit_depth: int | None


def decode_images_cached(
    root: Path, names: Sequence[str], side: int, cache_dir: Path | None, bit_depth: int | None
) -> Converted:
    """Labels are no part of the cache's key, so they may be corrected."""
    shape = (len(names), 3, side, side)
    if cache_dir is None:
        return _in_memory(root, names, shape, bit_depth)
    key = f"{_fingerprint(root, [], side)}-{_fingerprint(root, names, side, bit_depth)}"
    parts = "images", "faults", "depth", *(field.name for field in fields(Looks))
    paths = [cache_dir / "converted" / f"folder-{key}.{part}.npy" for part in parts]
    if found := _cached(paths):
        return found
    if math.prod(shape) <= MOST_BYTES_IN_MEMORY:
        log.info("Converting %s images to %dx%d (once)", f"{len(names):,}", side, side)
        made = _in_memory(root, names, shape, bit_depth)
        _keep(made, paths, [made.images])
        return made
    with file_lock(paths[0].with_suffix(".lock"), "the conversion of the images"):
        return _cached(paths) or _on_disk(root, names, shape, bit_depth, paths)


def _cached(paths: Sequence[Path]) -> Converted | None:
    """A missing or damaged file is made again."""
    with suppress(OSError, ValueError):
        mapped, faults, depth, *looks = (open_memmap(path, mode="r") for path in paths)
        images = mapped if mapped.nbytes <= MOST_BYTES_IN_MEMORY else readable(ArrayFile(paths[0]))
        wrong = {int(row): str(why) for row, why in faults}
        return Converted(images, Looks(*looks), wrong, int(depth[0]) or None)
    return None


def _keep(made: Converted, paths: Sequence[Path], first: Sequence[Images] = ()) -> None:
    """Write the arrays that come `first`, and then all that is known about the images."""
    if any(why.startswith(CANNOT_OPEN) for why in made.faults.values()):  # That may pass.
        return
    about = np.array(list(made.faults.items()), str), np.array([made.bit_depth or 0])
    try:
        for path, array in zip(paths, [*first, *about, *vars(made.looks).values()], strict=True):
            np.save(buffer := io.BytesIO(), np.asarray(array))
            write_atomically(path, buffer.getvalue())
    except OSError as error:
        log.warning("cannot keep the converted images in %s: %s", path.parent, error.strerror)


def _in_memory(
    root: Path, names: Sequence[str], shape: tuple[int, ...], bit_depth: int | None
) -> Converted:
    made = _convert(root, names, images := np.zeros(shape, np.uint8), bit_depth)
    return replace(made, images=with_channels(images, None))


def _on_disk(
    root: Path,
    names: Sequence[str],
    shape: tuple[int, ...],
    bit_depth: int | None,
    paths: Sequence[Path],
) -> Converted:
    needed, path = math.prod(shape), paths[0]
    said = f"{len(names):,} images at resolution={shape[-1]} take {size_text(needed)}"
    _remove_outdated(path)
    if (free := shutil.disk_usage(nearest_existing(path)).free) < needed:
        raise UserError(
            f"{said} in {path.parent}, which has {size_text(free)} free.\n"
            "Delete older files there, lower the resolution, or name another cache_dir."
        )
    log.info("Converting them once: %s in %s", said, path.parent)
    with partial_beside(path) as colour, partial_beside(path.with_suffix(".grey")) as grey:
        made, whole = _convert(root, names, images := ArrayFile(colour, shape), bit_depth), colour
        if all(with_channels(part, None).shape[1] == 1 for part in in_parts(images)):
            planes = (image[:1] for part in in_parts(images) for image in part)
            images, whole = ArrayFile(grey, (shape[0], 1, *shape[2:])), grey
            for row, plane in enumerate(planes):
                images[row] = plane
        images.sync()
        whole.replace(path)
    _keep(made, paths[1:])
    return replace(made, images=readable(images))


def _remove_outdated(path: Path) -> None:
    """Any change to a folder makes a new copy. The last stays, since a job may be reading it."""
    with suppress(OSError):  # Another job may be removing them too.
        others = path.parent.glob(f"{path.name.rpartition('-')[0]}-*.images.npy")
        for images in sorted(others, key=lambda x: x.stat().st_mtime_ns)[:-1]:
            for part in path.parent.glob(images.name.replace(".images.", ".*.")):
                part.unlink()


def _convert(
    root: Path, names: Sequence[str], images: NDArray[np.uint8] | ArrayFile, bit_depth: int | None
) -> Converted:
    looks = [UNREAD] * len(names)

    def keep(row: int, image: Image.Image) -> None:
        images[row], looks[row] = square_pixels(image, images.shape[-1]), look_at(image)

    faults = for_each_image(root, names, keep, decoder := Decoder(bit_depth), "dataset.bit_depth")
    return Converted(images, Looks.of(looks), faults, decoder.depth_used)


def decode_images(
    root: Path, names: Sequence[str], side: int, bit_depth: int | None = None, whole: bool = False
) -> DecodedImages:
    images = np.zeros((len(names), 3, side, side), np.uint8)
    digests = np.zeros((len(names), DIGEST_BYTES), np.uint8)

    def keep(row: int, image: Image.Image) -> None:
        images[row], digests[row] = square_pixels(image, side, whole), digest_of(image)

    faults = for_each_image(root, names, keep, Decoder(bit_depth))
    return DecodedImages(with_channels(images, None), digests, faults)


def for_each_image(
    root: Path,
    names: Sequence[str],
    use: Callable[[int, Image.Image], None],
    decoder: Decoder,
    setting: str = "bit_depth",
) -> dict[int, str]:
    """Call `use` with each row and its picture, and return what is wrong with the other rows.

    If the 16-bit files need a `bit_depth`, the error asks for it by the name `setting`.
    """
    faults = {}

    def convert(start: int) -> None:
        for row in range(start, min(start + CHUNK_IMAGES, len(names))):
            try:
                use(row, decoder.rgb(root / names[row]))
            except ImageError as error:
                faults[row] = str(error)

    with warnings.catch_warnings(), ThreadPoolExecutor(_threads(root, names)) as pool:
        warnings.simplefilter("ignore")  # Pillow warns of sizes and tags that the decoder checks.
        list(pool.map(convert, range(0, len(names), CHUNK_IMAGES)))
    try:
        decoder.check_depth(setting)
    except ValueError as error:
        raise UserError(f"in {root}, {error}") from error
    return faults


def _threads(root: Path, names: Sequence[str]) -> int:
    """On small files, threads would spend their time handing each other Python's lock."""
    some = [root / name for name in names[:: 1 + len(names) // 20]]
    sizes = [path.stat().st_size for path in some if path.is_file()]
    large = sum(sizes) > LARGE_FILE_BYTES * len(sizes)
    return min(MOST_THREADS, usable_cores()) if large else 1


def _fingerprint(root: Path, names: Sequence[str], *settings: int | None) -> str:
    digest = hashlib.sha256(ascii((CONVERSION_VERSION, settings, str(root.resolve()))).encode())
    for name in names:
        with suppress(OSError):  # The conversion will say what is wrong.
            stat = os.stat(f"{root}/{name}")  # noqa: PTH116 (pathlib is slow for a million)
            digest.update(repr((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
        digest.update(ascii(name).encode())
    return digest.hexdigest()[:16]
