"""Finding a folder's image files, and decoding them into one array of small squares."""

import hashlib
import io
import logging
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray
from PIL import Image

from benchmark.config.site import usable_cores
from benchmark.datasets.importing.problems import MOST_ARRAY_BYTES, MOST_IMAGES
from benchmark.errors import UserError
from benchmark.support.files import write_atomically
from benchmark.support.terminal import size_text
from delta_core.data.classes import folded, tidied
from delta_core.data.decoding import (
    CANNOT_OPEN,
    Decoder,
    ImageError,
    square_pixels,
    with_channels,
)
from delta_core.data.looks import DIGEST_BYTES, UNREAD, Looks, digest_of, look_at

log = logging.getLogger(__name__)

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
PHONES_SUFFIXES = {".avif", ".heic", ".heif"}
SUFFIXES |= {".ppm", ".pgm", *PHONES_SUFFIXES}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
ADDRESS = re.compile(r"(?:https?|s3|gs|azure-blob)://[^/]*/([^?#]+).*")
# Label Studio's exports name a file by the address at which it served it.
UPLOAD = re.compile(r"(?:https?://[^/]*)?/data/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?(.+)")
LOCAL_FILE = re.compile(r"(?:https?://[^/]*)?/data/local-files/\?d=(.+)")

CONVERSION_VERSION = 4
CHUNK_IMAGES = 256
MOST_THREADS = 4
LARGE_FILE_BYTES = 50_000


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 (pathlib is slow for a million)


class Listing:
    """A folder's files. Their names are relative to `root`, with forward slashes."""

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
        self._root_names = {folded(root.absolute().name), folded(root.resolve().name)}

    def find(self, written: str) -> list[str]:
        """Return the files that it may mean. A guess never changes or drops a sub-folder."""
        if written in self._names:
            return [written]
        if upload := UPLOAD.fullmatch(written):
            return self._as_uploaded.get(folded(name := unquote(upload[1]))) or self.find(name)
        if local := LOCAL_FILE.fullmatch(written):
            return self.find(unquote(local[1]))
        if address := ADDRESS.fullmatch(written):  # Its folders are a server's, so any may go.
            parts = unquote(address[1]).split("/")
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            return next(filter(None, map(self.find, ends)), [])
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
        # A path from another machine may pass through a folder with the name of this one.
        roots = [i for i, part in enumerate(parts[:-1]) if folded(part) in self._root_names]
        tails = ["/".join(parts[index + 1 :]) for index in (-1, *roots)]
        for tail in tails:
            if found := [tail] if tail in self._names else self._loosely.get(folded(tail)):
                return found
        return self._by_last_part.get(folded(parts[0]), []) if len(parts) == 1 else []

    def clashes(self, written: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield the pairs of addresses whose paths differ, and which lead to one file."""
        firsts: dict[str, re.Match[str]] = {}
        for address in filter(None, map(ADDRESS.fullmatch, sorted(written))):
            for file in self.find(address[0])[:1]:
                if (first := firsts.setdefault(file, address))[1] != address[1]:
                    yield first[0], address[0]

    @cached_property
    def _as_uploaded(self) -> dict[str, list[str]]:
        """Label Studio turns a name's spaces into underscores, and drops its other signs."""
        return self._index(lambda x: re.sub(r"[^-\w.]", "", tidied(Path(x).name).replace(" ", "_")))

    @cached_property
    def _loosely(self) -> dict[str, list[str]]:
        return self._index(lambda name: name)

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        return self._index(lambda name: name.rpartition("/")[2])

    def _index(self, part: Callable[[str], str]) -> dict[str, list[str]]:
        """Index the images by that part of their names, with and without the suffix."""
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
    """`digests` are of the images at full size. `faults` says what is wrong with unread ones."""

    images: NDArray[np.uint8]
    digests: NDArray[np.uint8]
    faults: dict[int, str]


@dataclass(frozen=True)
class Converted:
    images: NDArray[np.uint8]
    looks: Looks
    faults: dict[int, str]
    bit_depth: int | None


def decode_images_cached(
    root: Path, names: Sequence[str], side: int, cache_dir: Path | None, bit_depth: int | None
) -> Converted:
    """The cache is mapped into memory. Labels are no part of its key, so they may be corrected."""
    if (size_bytes := len(names) * 3 * side**2) > MOST_ARRAY_BYTES:
        raise UserError(
            f"{len(names):,} images at resolution={side} would take {size_text(size_bytes)}, and "
            f"the limit is {size_text(MOST_ARRAY_BYTES)}"
        )
    if cache_dir is None:
        return _convert(root, names, side, bit_depth)
    key = _fingerprint(root, names, side, bit_depth)
    parts = "images", "faults", "depth", *(field.name for field in fields(Looks))
    paths = [cache_dir / "converted" / f"folder-{key}.{part}.npy" for part in parts]
    with suppress(OSError, ValueError):  # A missing or damaged file is made again.
        images, faults, depth, *looks = (open_memmap(path, mode="r") for path in paths)
        wrong = {int(row): str(why) for row, why in faults}
        return Converted(images, Looks(*looks), wrong, int(depth[0]) or None)
    log.info("Converting %s images to %dx%d (once)", f"{len(names):,}", side, side)
    made = _convert(root, names, side, bit_depth)
    if any(why.startswith(CANNOT_OPEN) for why in made.faults.values()):  # That may pass.
        return made
    about = np.array(list(made.faults.items()), str), np.array([made.bit_depth or 0])
    arrays = made.images, *about, *vars(made.looks).values()
    try:
        for path, array in zip(paths, arrays, strict=True):
            np.save(buffer := io.BytesIO(), array)
            write_atomically(path, buffer.getvalue())
    except OSError as error:
        log.warning("cannot keep the converted images in %s: %s", path.parent, error.strerror)
    return made


def _convert(root: Path, names: Sequence[str], side: int, bit_depth: int | None) -> Converted:
    images, looks = np.zeros((len(names), 3, side, side), np.uint8), [UNREAD] * len(names)

    def keep(row: int, image: Image.Image) -> None:
        images[row], looks[row] = square_pixels(image, side), look_at(image)

    faults = for_each_image(root, names, keep, decoder := Decoder(bit_depth), "dataset.bit_depth")
    return Converted(with_channels(images, None), Looks.of(looks), faults, decoder.depth_used)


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
