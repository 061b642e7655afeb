"""Finding a folder's image files, and decoding them into one array of small squares."""

import hashlib
import io
import logging
import os
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import Image, PngImagePlugin

from benchmark.config.site import usable_cores
from benchmark.datasets.importing.label_table import folded
from benchmark.datasets.importing.problems import MOST_ARRAY_BYTES, MOST_IMAGES, MOST_PIXELS
from benchmark.errors import UserError
from benchmark.support.files import write_atomically
from benchmark.support.terminal import size_text

log = logging.getLogger(__name__)

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
PHONES_SUFFIXES = {".avif", ".heic", ".heif"}
SUFFIXES |= {".ppm", ".pgm", *PHONES_SUFFIXES}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}

VERSION = 2  # of the conversion
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
FULL_DEPTH = 16
WIDE_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # Pillow's names for a file's layout
CHUNK_IMAGES = 256
MOST_THREADS = 4
LARGE_FILE_BYTES = 50_000
DIGEST_BYTES = 16
ORIENTATION = 0x0112  # EXIF's tag, and what each of its values asks for
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))

register_heif_opener()
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # a printer's profile is megabytes


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 (pathlib is slow for a million)


class Listing:
    """Names are relative to `root`, with forward slashes."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder. Name the one that holds the images.")
        self.root = root
        self.images: list[str] = []
        self.others: list[str] = []
        for name in _walk(root, "", frozenset()):
            (self.images if suffix(name) in SUFFIXES else self.others).append(name)
            if max(len(self.images), len(self.others)) > MOST_IMAGES:
                raise UserError(f"{root} holds more than the limit of {MOST_IMAGES:,} files")
        self.images.sort()
        self._names = {*self.images, *self.others}

    def find(self, written: str) -> list[str]:
        """The files that it may mean. A guess never changes or drops a sub-folder's name."""
        if written in self._names:
            return [written]
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
        # A path from another machine may pass through a folder with the name of this one.
        roots = [i for i, part in enumerate(parts[:-1]) if folded(part) in self._root_names]
        tails = ["/".join(parts[index + 1 :]) for index in (-1, *roots)]
        for tail in tails:
            if found := [tail] if tail in self._names else self._loosely.get(folded(tail)):
                return found
        return self._by_last_part.get(folded(parts[0]), []) if len(parts) == 1 else []

    @cached_property
    def _root_names(self) -> set[str]:
        return {folded(self.root.absolute().name), folded(self.root.resolve().name)}

    @cached_property
    def _loosely(self) -> dict[str, list[str]]:
        return self._index(lambda name: name)

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        return self._index(lambda name: name.rpartition("/")[2])

    def _index(self, part: Callable[[str], str]) -> dict[str, list[str]]:
        """By that part of their names, in any letter case, and with or without the suffix."""
        index = defaultdict(list)
        for name in self.images:
            for key in (part(name), part(name).rpartition(".")[0]):
                index[folded(key)].append(name)
        return dict(index)


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Links are followed, but not in a circle. One that leads nowhere counts as a file."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
                continue
            if entry.is_dir():
                yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file() or entry.is_symlink():
                yield prefix + entry.name


@dataclass(frozen=True)
class DecodedImages:
    images: NDArray[np.uint8]  # N x channels x side x side; one channel if all of them are grey
    digests: NDArray[np.uint8]  # of each image before it was shrunk, to find copies by
    faults: dict[int, str] = field(default_factory=dict)  # why an image could not be read


def decode_images_cached(
    root: Path,
    names: Sequence[str],
    side: int,
    cache_dir: Path | None,
    bit_depth: int | None = None,
) -> DecodedImages:
    """Labels are no part of the key, so correcting one converts nothing again."""
    if (size_bytes := len(names) * 3 * side**2) > MOST_ARRAY_BYTES:
        raise UserError(
            f"{len(names):,} images at resolution={side} would take {size_text(size_bytes)}, and "
            f"the limit is {size_text(MOST_ARRAY_BYTES)}"
        )
    if cache_dir is None:
        return decode_images(root, names, side, bit_depth)
    path = cache_dir / "converted" / f"folder-{_fingerprint(root, names, side, bit_depth)}.npz"
    unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    with suppress(*unusable), path.open("rb") as file, np.load(file) as arrays:
        return DecodedImages(arrays["images"], arrays["digests"])
    log.info("Converting %s images to %dx%d (once)", f"{len(names):,}", side, side)
    made = decode_images(root, names, side, bit_depth)
    if not made.faults:
        np.savez(buffer := io.BytesIO(), images=made.images, digests=made.digests)
        try:
            write_atomically(path, buffer.getvalue())
        except OSError as error:
            log.warning("cannot keep the converted images in %s: %s", path.parent, error.strerror)
    return made


def decode_images(
    root: Path, names: Sequence[str], side: int, bit_depth: int | None = None
) -> DecodedImages:
    """`bit_depth` is that of the 16-bit files. Without it, they must not all be nearly black."""
    peaks: list[int] = []
    images = np.zeros((len(names), 3, side, side), np.uint8)
    digests, faults = np.zeros((len(names), DIGEST_BYTES), np.uint8), {}

    def convert(start: int) -> None:
        for index in range(start, min(start + CHUNK_IMAGES, len(names))):
            try:
                image = _upright_rgb(root / names[index], bit_depth or FULL_DEPTH, peaks)
            except UserError as error:
                faults[index] = str(error)
                continue
            digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
            digests[index] = np.frombuffer(digest[:DIGEST_BYTES], np.uint8)
            # Averaged down, as the built-in datasets are.
            how = Image.Resampling.BOX if min(image.size) >= side else Image.Resampling.BICUBIC
            images[index] = np.asarray(central_square(image, side, how)).transpose(2, 0, 1)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, about sizes and tags that are checked here
        with ThreadPoolExecutor(_threads(root, names)) as pool:
            list(pool.map(convert, range(0, len(names), CHUNK_IMAGES)))
    if bit_depth is None and 0 < (peak := max(peaks, default=0)) < 2**12:
        depth = max(8, (peak.bit_length() + 1) // 2 * 2)
        raise UserError(
            f"the 16-bit images in {root} go up to only {peak}, so they would be nearly black.\n"
            f"Say how many bits they use: dataset.bit_depth={depth}, or for classify, bit_depth=."
        )
    grey = all(np.array_equal(images[:, 0], images[:, channel]) for channel in (1, 2))
    return DecodedImages(images[:, :1].copy() if grey else images, digests, faults)


def _threads(root: Path, names: Sequence[str]) -> int:
    """On small files, threads would spend their time handing each other Python's lock."""
    some = [root / name for name in names[:: 1 + len(names) // 20]]
    sizes = [path.stat().st_size for path in some if path.is_file()]
    large = sum(sizes) > LARGE_FILE_BYTES * len(sizes)
    return min(MOST_THREADS, usable_cores()) if large else 1


def with_channels(images: NDArray[np.uint8], channels: int) -> NDArray[np.uint8]:
    if images.shape[1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=1)
    luma = np.array([0.299, 0.587, 0.114], np.float32)
    return np.einsum("nchw,c->nhw", images, luma).round().astype(np.uint8)[:, None]


def _upright_rgb(path: Path, bit_depth: int, peaks: list[int]) -> Image.Image:
    """As a viewer shows it: turned as its EXIF says, and on white where it is transparent."""
    too_large = UserError(f"has more than the limit of {MOST_PIXELS:,} pixels")
    try:
        # Given a name, Pillow would map a TIFF into memory, and scramble one that it then turns.
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise too_large
            if any(WIDE_COLOUR.search(str(tile.args)) for tile in opened.tile):
                image = _colour_in_8_bits(_upright(opened), path, bit_depth, peaks)
            else:
                image = _in_8_bits(_upright(opened), bit_depth, peaks)
            if not image.has_transparency_data:
                return image.convert("RGB")
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Exception as error:  # Pillow's decoders raise many kinds
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"cannot be opened: {error.strerror}") from error
        raise UserError(f"is not a whole image in {', '.join(FORMATS)}") from error


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's exif_transpose writes the tags again, and fails if any other one is mistyped."""
    image.load()  # which turns a TIFF, and removes its tag
    turn = TURNS.get(image.getexif().get(ORIENTATION, 1))
    return image if turn is None else image.transpose(turn)


def _in_8_bits(image: Image.Image, bit_depth: int, peaks: list[int]) -> Image.Image:
    """Pillow's own conversion clips 16 bits to 8, which turns nearly all of an image white."""
    if not image.mode.startswith(("I", "F")):
        return image
    pixels = np.asarray(image)
    if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
        raise UserError("has pixels whose range is not known. Save it with 8 or 16 bits")
    return _top_8_bits(pixels, bit_depth, peaks)


def _colour_in_8_bits(
    high: Image.Image, path: Path, bit_depth: int, peaks: list[int]
) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colour. Told the other byte order, it gives the low."""
    high_bytes = np.asarray(high)[..., :3]
    if bit_depth == FULL_DEPTH:
        peaks.append(int(high_bytes.max()) << 8)
        return high

    def swapped(args: Any) -> Any:
        if isinstance(args, tuple):
            return swapped(args[0]), *args[1:]
        return args[:-1] + ("L" if args.endswith("B") else "B")

    with path.open("rb") as file, Image.open(file, formats=FORMATS) as low:
        low.tile = [tile._replace(args=swapped(tile.args)) for tile in low.tile]
        pixels = high_bytes.astype(np.uint16) << 8 | np.asarray(_upright(low))[..., :3]
    return _top_8_bits(pixels, bit_depth, peaks)


def _top_8_bits(pixels: NDArray[np.integer], bit_depth: int, peaks: list[int]) -> Image.Image:
    peaks.append(peak := int(pixels.max()))
    if peak >> bit_depth:
        raise UserError(f"has a pixel of {peak}, which is more than {bit_depth} bits hold")
    return Image.fromarray((pixels >> (bit_depth - 8)).astype(np.uint8))


def central_square(image: Image.Image, side: int, how: Image.Resampling) -> Image.Image:
    short = min(image.size)
    left, top = (image.width - short) // 2, (image.height - short) // 2
    return image.crop((left, top, left + short, top + short)).resize((side, side), how)


def _fingerprint(root: Path, names: Sequence[str], *settings: int | None) -> str:
    digest = hashlib.sha256(ascii((VERSION, settings, str(root.resolve()))).encode())
    for name in names:
        with suppress(OSError):  # the conversion will say why
            stat = os.stat(f"{root}/{name}")  # noqa: PTH116 (pathlib is slow for a million)
            digest.update(repr((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
        digest.update(ascii(name).encode())
    return digest.hexdigest()[:16]
