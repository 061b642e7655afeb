"""The files of one encoder's features. Each has some images' digests, and a row for each."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from benchmark.support import ranks
from benchmark.support.tensor_files import DamagedFileError, load_tensors, save_tensors

log = logging.getLogger(__name__)


class FeatureStore:
    """Collects the features of one set of images, which are named by their rows in it.

    Only the leader touches the folder. All ranks make the same calls, and know the same rows.
    """

    def __init__(self, folder: Path, digests: NDArray[np.uint8]) -> None:
        self._folder, self._digests = folder, _as_bytes(digests)
        self._first_rows: dict[bytes, int] = {}
        self._originals = [self._first_rows.setdefault(x, n) for n, x in enumerate(self._digests)]
        self.wanted = list(self._first_rows.values())  # A repeated image is encoded once.
        self._lacking = set(self.wanted)
        self._features = torch.empty(0)
        self._unsaved: list[int] = []
        self._read: set[Path] = set()

    @property
    def known_count(self) -> int:
        return len(self.wanted) - len(self._lacking)

    def lacking(self, rows: Iterable[int]) -> list[int]:
        return [row for row in rows if row in self._lacking]

    def features(self) -> Tensor:
        """Return a row for each image, once none is lacking."""
        repeats = len(self.wanted) < len(self._digests)
        return self._features[self._originals] if repeats else self._features

    def add(self, rows: list[int], features: Tensor) -> None:
        self._note(rows, features)
        self._unsaved += rows

    def refresh(self) -> None:
        """Take what has been saved since the last call. No file is read twice."""
        for rows, features in ranks.from_leader(lambda: list(self._new_rows())):
            self._note(rows, features)

    def save(self) -> None:
        rows, self._unsaved = self._unsaved, []
        if not (rows and ranks.is_leader()):
            return
        joined = bytearray().join(self._digests[row] for row in rows)
        digests = torch.frombuffer(joined, dtype=torch.uint8).view(len(rows), -1)
        path = self._folder / f"{self._name(rows)}.safetensors"
        try:
            save_tensors(path, {"digests": digests, "features": self._features[rows]})
        except OSError as error:
            log.warning("cannot keep features in %s: %s", self._folder, error.strerror)
        self._read.add(path)

    @contextmanager
    def claiming(self, rows: Sequence[int]) -> Iterator[bool]:
        """Yield False if another process has claimed the same images. It never waits."""

        def claim() -> bool:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                lock = FileLock(self._folder / f".{self._name(rows)}.lock")
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                return False
            except OSError:
                pass  # A read-only cache costs only time.
            return True

        with ExitStack() as held:
            yield ranks.from_leader(claim)

    def _note(self, rows: list[int], features: Tensor) -> None:
        if not len(self._features):
            self._features = features.new_empty(len(self._digests), *features.shape[1:])
        self._features[rows] = features
        self._lacking.difference_update(rows)

    def _new_rows(self) -> Iterator[tuple[list[int], Tensor]]:
        for path in sorted(set(self._folder.glob("*.safetensors")) - self._read):
            self._read.add(path)
            try:
                yield from self._rows_in(path)
            except FileNotFoundError:  # Another process has found it damaged.
                self._read.remove(path)
            except (SafetensorError, DamagedFileError):
                log.warning("%s is damaged; its features are computed again", path)
                with suppress(OSError):
                    path.unlink()
                    self._read.remove(path)  # It may come back under the same name.

    def _rows_in(self, path: Path) -> Iterator[tuple[list[int], Tensor]]:
        """Read a file's features only if its digests are wanted, as most may be of other sets."""
        with safe_open(path, framework="np") as file:
            rows = [self._first_rows.get(x, -1) for x in _as_bytes(file.get_tensor("digests"))]
        if places := [place for place, row in enumerate(rows) if row in self._lacking]:
            yield [rows[place] for place in places], load_tensors(path)[0]["features"][places]

    def _name(self, rows: Iterable[int]) -> str:
        return hashlib.sha256(b"".join(self._digests[row] for row in rows)).hexdigest()[:16]


def _as_bytes(digests: NDArray[np.uint8]) -> list[bytes]:
    joined, width = digests.tobytes(), digests.shape[1]
    return [joined[start : start + width] for start in range(0, len(joined), width)]
