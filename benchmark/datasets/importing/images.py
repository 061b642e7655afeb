"""Finding a folder's image files, and the one that a row of a table means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from benchmark.datasets.importing.problems import MOST_IMAGES
from benchmark.errors import UserError
from delta_core.data.classes import folded, tidied

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
PHONES_SUFFIXES = {".avif", ".heic", ".heif"}
SUFFIXES |= {".ppm", ".pgm", *PHONES_SUFFIXES}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
ADDRESS = re.compile(r"(?:https?|s3|gs|azure-blob)://[^/]*/([^?#]+).*")
# Label Studio's exports name a file by the address at which it served it.
UPLOAD = re.compile(r"(?:https?://[^/]*)?/data/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?(.+)")
LOCAL_FILE = re.compile(r"(?:https?://[^/]*)?/data/local-files/\?d=(.+)")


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
