"""Tensors that are slow to make and that cells share, such as a frozen network's features."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from benchmark import ranks
from benchmark.datasets.image_set import Originals
from benchmark.errors import UserError
from benchmark.files import file_lock
from benchmark.runs.progress import NEVER_STOP, OnProgress, StopRequest
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors
from delta_core.devices import autocasting, without_tf32
from delta_core.encoders import IMAGES_A_CALL, Encoder, encode

log = logging.getLogger(__name__)

STAGE = "encoding"
SAVE_SECONDS = 10.0


def cached_tensors(
    path: Path | None, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """One process makes them while the others wait. A damaged file is made again.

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
            pass  # not made yet
        tensors = make()
        try:
            save_tensors(path, tensors)
        except OSError as error:
            log.warning("cannot keep %s in %s: %s", what, path.parent, error.strerror)
        return tensors


def cached_by_all_ranks(
    path: Path, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """For a `make` that all ranks take part in, so that none may wait for another's lock."""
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
    """A folder for each encoder and precision. Each file has some images' digests and features."""

    cache_dir: Path
    device: torch.device
    on_progress: OnProgress = lambda *_: None
    pause: StopRequest = NEVER_STOP
    autocast: torch.dtype | None = None

    def __call__(self, encoder: Encoder, images: Originals) -> Tensor:
        """A row for each image, on the CPU."""
        folder = self.cache_dir / "features" / (encoder.key + ("-bf16" if self.autocast else ""))
        digests = [row.tobytes() for row in images.digests]
        known = _cached(folder, set(digests))
        if len(known) < len(set(digests)):
            lock = folder / f".{_name(digests)}.lock"  # other images need not wait for these
            with ExitStack() as locked:
                with suppress(OSError):  # a read-only cache costs only time
                    if ranks.is_leader():
                        locked.enter_context(file_lock(lock, f"features of {encoder.name}"))
                known.update(_cached(folder, set(digests) - known.keys()))
                lacking = {digest: row for row, digest in enumerate(digests) if digest not in known}
                known.update(self._compute(encoder, images, lacking, folder, len(known)))
        return torch.stack([known[digest] for digest in digests])

    def _compute(
        self, encoder: Encoder, images: Originals, rows: dict[bytes, int], folder: Path, had: int
    ) -> dict[bytes, Tensor]:
        if rows:
            kept = f"; {had:,} more are cached" if had else ""
            log.info("Encoding %s images with %s (once%s)", f"{len(rows):,}", encoder.name, kept)
        made: dict[bytes, Tensor] = {}
        unsaved: dict[bytes, Tensor] = {}
        digests, size, saved_at = list(rows), IMAGES_A_CALL[self.device.type], time.monotonic()

        def features(some: list[bytes], share: slice) -> Tensor:
            pixels = images[np.array([rows[digest] for digest in some[share]])].read(encoder.side)
            return encoded(encoder, torch.from_numpy(pixels).to(self.device), self.autocast)

        try:
            for start in range(0, len(digests), size * ranks.world_size()):
                some = digests[start : start + size * ranks.world_size()]
                shares = ranks.in_shares(len(some), partial(features, some), multiple=size)
                unsaved.update(zip(some, torch.cat(shares), strict=True))
                pausing = ranks.anyone(self.pause.requested)
                if pausing or time.monotonic() - saved_at >= SAVE_SECONDS:
                    _save(folder, unsaved)
                    made.update(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                if pausing:
                    ranks.barrier()
                    self.pause.take()
                self.on_progress(STAGE, had + start + len(some), had + len(digests))
        finally:  # also after Ctrl-C or a broken image
            _save(folder, unsaved)
        return made | unsaved


@torch.no_grad()
@without_tf32()
def encoded(encoder: Encoder, images: Tensor, autocast: torch.dtype | None = None) -> Tensor:
    try:
        with autocasting(images.device, autocast):
            features = encode(encoder, images).float().cpu()
    except ValueError as error:  # its files are first opened here
        raise UserError(str(error)) from error
    if not features.isfinite().all():
        raise UserError(f"{encoder.name} gives features that are not finite")
    return features


def _cached(folder: Path, wanted: set[bytes]) -> dict[bytes, Tensor]:
    """Those that the leader finds. They are stacked, since each row would be sent with its file."""
    if ranks.world_size() == 1:  # nothing is sent, so nothing need be copied
        return dict(_stored(folder, wanted))

    def found() -> tuple[list[bytes], Tensor]:
        rows = dict(_stored(folder, wanted))
        return list(rows), torch.stack(list(rows.values())) if rows else torch.empty(0)

    return dict(zip(*ranks.from_leader(found), strict=True))


def _stored(folder: Path, wanted: set[bytes]) -> Iterator[tuple[bytes, Tensor]]:
    for path in sorted(folder.glob("*.safetensors")):
        try:
            with safe_open(path, framework="np") as file:
                digests = [row.tobytes() for row in file.get_tensor("digests")]
            if not wanted.isdisjoint(digests):
                pairs = zip(digests, load_tensors(path)[0]["features"], strict=True)
                yield from ((digest, row) for digest, row in pairs if digest in wanted)
        except (SafetensorError, DamagedFileError):
            log.warning("%s is damaged; its features are computed again", path)
            with suppress(OSError):
                path.unlink()


def _name(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _save(folder: Path, features: dict[bytes, Tensor]) -> None:
    if not (features and ranks.is_leader()):
        return
    joined = torch.frombuffer(bytearray().join(features), dtype=torch.uint8)
    digests = joined.view(len(features), -1)
    tensors = {"digests": digests, "features": torch.stack(list(features.values()))}
    try:
        save_tensors(folder / f"{_name(features)}.safetensors", tensors)
    except OSError as error:
        log.warning("cannot keep features in %s: %s", folder, error.strerror)
