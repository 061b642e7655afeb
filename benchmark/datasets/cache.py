"""Tensors that are slow to make and that cells share, such as a frozen network's features."""

import logging
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.feature_store import FeatureStore
from benchmark.datasets.image_set import Originals
from benchmark.errors import UserError
from benchmark.runs.progress import NEVER_STOP, OnProgress, ProgressLines, StopRequest
from benchmark.support import ranks
from benchmark.support.files import file_lock
from benchmark.support.tensor_files import DamagedFileError, load_tensors, save_tensors
from delta_core.data.datasets import in_parts
from delta_core.methods.encoders import IMAGES_A_CALL, Encoder, encode
from delta_core.support.devices import autocasting, without_tf32

log = logging.getLogger(__name__)

STAGE = "encoding"
SAVE_SECONDS = 10.0
# A portion takes some seconds, so its lock costs little and the last one is a short wait.
ROUNDS_A_PORTION = 32
POLL_SECONDS = 0.2


def cached_tensors(
    path: Path | None, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Load the tensors at `path`. If it is missing or damaged, one process makes them for all.

    A cache that is full or read-only costs time, and never a cell that has trained for days.
    """
    if path is None:
        return make()
    with ExitStack() as locked:
        with suppress(OSError):
            locked.enter_context(file_lock(path.with_suffix(".lock"), what))
        try:
            return load_tensors(path)[0]
        except DamagedFileError as error:
            log.warning("%s", error)
        except OSError:
            pass  # They are not made yet.
        tensors = make()
        try:
            save_tensors(path, tensors)
        except OSError as error:
            log.warning("cannot keep %s in %s: %s", what, path.parent, error.strerror)
        return tensors


def cached_by_all_ranks(
    path: Path, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """Use this if all ranks take part in `make`, since none may then wait for another's lock."""
    if ranks.world_size() == 1:
        return cached_tensors(path, what, make)
    found = None
    with suppress(OSError, DamagedFileError):
        found = load_tensors(path)[0]
    if not ranks.anyone(found is None) and found:
        return found
    made = make()
    return ranks.from_leader(lambda: cached_tensors(path, what, lambda: made))


@dataclass(frozen=True)
class FeatureCache:
    """Keeps a folder for each encoder and precision. Processes share the rows that they lack."""

    cache_dir: Path
    device: torch.device
    on_progress: OnProgress = lambda *_: None
    pause: StopRequest = NEVER_STOP
    autocast: torch.dtype | None = None

    def __call__(self, encoder: Encoder, images: Originals) -> Tensor:
        """Return a row for each image, on the CPU."""
        store = self._store(encoder, images)
        if lacking := len(store.wanted) - store.known_count:
            kept = f"; {store.known_count:,} more are cached" if store.known_count else ""
            log.info("Encoding %s images with %s (once%s)", f"{lacking:,}", encoder.name, kept)
            _Encoding(self, encoder, images, store).run()
        return store.features()

    def lacking(self, encoder: Encoder, images: Originals) -> int:
        store = self._store(encoder, images)
        return len(store.wanted) - store.known_count

    def _store(self, encoder: Encoder, images: Originals) -> FeatureStore:
        folder = self.cache_dir / "features" / (encoder.key + ("-bf16" if self.autocast else ""))
        store = FeatureStore(folder, images.digests)
        store.refresh()
        return store


class _Encoding:
    """Fills a store, a portion at a time, and passes over those that other processes have taken."""

    def __init__(
        self, cache: FeatureCache, encoder: Encoder, images: Originals, store: FeatureStore
    ) -> None:
        self.cache, self.encoder, self.images, self.store = cache, encoder, images, store
        self.batch_size = IMAGES_A_CALL[cache.device.type]
        self.round_size = self.batch_size * ranks.world_size()
        self.lines = ProgressLines(f"Encoding with {encoder.name}")
        self.reported = store.known_count

    def run(self) -> None:
        # Portions are cut from the whole set, so that processes agree whenever they start.
        portions = list(in_parts(self.store.wanted, ROUNDS_A_PORTION * self.round_size))
        while portions := [rows for rows in portions if not self._try_portion(rows)]:
            time.sleep(POLL_SECONDS)
            self.store.refresh()
            self._pause_if_asked()
            self._report()
        if self.reported < self.store.known_count:  # Another process made the last of them.
            self._report()

    def _try_portion(self, rows: list[int]) -> bool:
        """Encode these rows, or return False if another process has claimed them."""
        if not self.store.lacking(rows):
            return True
        with self.store.claiming(rows) as ours:
            if ours:
                self.store.refresh()  # Its last owner may have made some or all of it.
                try:
                    self._encode(self.store.lacking(rows))
                finally:  # Nothing is lost to Ctrl-C or a broken image.
                    self.store.save()
            return ours

    def _encode(self, rows: list[int]) -> None:
        """In a round, each rank takes one batch."""
        batches = list(in_parts(rows, self.batch_size))[ranks.rank() :: ranks.world_size()]
        saved_at = time.monotonic()
        with closing(_read_ahead(self.images, batches, self.encoder.side)) as pixels:

            def next_features(_: slice) -> Tensor:
                batch = torch.from_numpy(next(pixels)).to(self.cache.device)
                return encoded(self.encoder, batch, self.cache.autocast)

            for some in in_parts(rows, self.round_size):
                shares = ranks.in_shares(len(some), next_features, multiple=self.batch_size)
                self.store.add(some, torch.cat(shares))
                if time.monotonic() - saved_at >= SAVE_SECONDS:
                    self.store.save()
                    saved_at = time.monotonic()
                self._pause_if_asked()
                self._report()

    def _pause_if_asked(self) -> None:
        if ranks.anyone(self.cache.pause.requested):
            self.store.save()
            ranks.barrier()
            self.cache.pause.take()

    def _report(self) -> None:
        self.reported, total = self.store.known_count, len(self.store.wanted)
        self.lines.update(self.reported, total)
        self.cache.on_progress(STAGE, self.reported, total)


def _read_ahead(
    images: Originals, batches: list[list[int]], side: int
) -> Generator[NDArray[np.uint8], None, None]:
    """A thread decodes the next batch while this one is in use. An error waits for its turn."""
    with ThreadPoolExecutor(1) as reader:
        reads = (reader.submit(images[np.array(rows)].read, side) for rows in batches)
        current = next(reads, None)
        while current:
            pixels, current = current.result(), next(reads, None)
            yield pixels


@torch.no_grad()
@without_tf32()
def encoded(encoder: Encoder, images: Tensor, autocast: torch.dtype | None = None) -> Tensor:
    try:
        with autocasting(images.device, autocast):
            features = encode(encoder, images).float().cpu()
    except ValueError as error:  # The encoder's files are first opened here.
        raise UserError(str(error)) from error
    if not features.isfinite().all():
        raise UserError(f"{encoder.name} gives features that are not finite")
    return features
