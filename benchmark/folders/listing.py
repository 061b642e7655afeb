"""The files under a folder, and which of them a table's name for one means."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from benchmark.errors import UserError
from benchmark.folders.limits import MOST_IMAGES
from benchmark.folders.spelling import folded

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".ppm", ".pgm"}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}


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
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
        tails = (
            ["/".join(parts)]
            + [
                "/".join(parts[index + 1 :])  # a path that leads through the folder, on any machine
                for index, part in enumerate(parts[:-1])
                if folded(part) in self._root_names
            ]
        )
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
