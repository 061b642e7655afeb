"""The evaluation's long loops, saved as they go, so that a stopped one carries on."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from benchmark.runs.pause import NO_PAUSE, Pause
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shards:
    """Files in `folder`, each with the rows that were computed since the one before."""

    folder: Path
    weights_sha256: str  # rows from other weights are never used
    every_seconds: float
    pause: Pause = NO_PAUSE

    def load(self, stage: str) -> list[Tensor]:
        """The saved rows, as far as they run on without a gap. Any others are deleted."""
        pieces: list[Tensor] = []
        for path in sorted(self.folder.glob(f"{stage}-*.safetensors")):
            try:
                tensors, info = load_tensors(path)
                if info == self._info(sum(map(len, pieces))):
                    pieces.append(tensors["rows"])
                    continue
            except DamagedFileError as error:
                log.warning("%s; its part of the evaluation is done again", error)
            path.unlink()
        return pieces

    def save(self, stage: str, start: int, rows: Tensor) -> None:
        path = self.folder / f"{stage}-{start:09d}.safetensors"
        save_tensors(path, {"rows": rows}, self._info(start))

    def _info(self, start: int) -> dict[str, object]:
        return {"start": start, "weights_sha256": self.weights_sha256}


def in_chunks(
    stage: str,
    compute: Callable[[slice], Tensor],
    total: int,
    size: int,
    shards: Shards | None,
    on_progress: Callable[[str, int, int], None],
) -> Tensor:
    """`compute` on rows 0 to `total`, `size` at a time, joined."""
    pieces = shards.load(stage) if shards else []
    saved_pieces, saved_rows, saved_at = len(pieces), sum(map(len, pieces)), time.monotonic()
    if saved_rows:
        log.info("Resuming the %s at image %d of %d", stage, saved_rows, total)
    for start in range(saved_rows, total, size):
        done = min(start + size, total)
        pieces.append(compute(slice(start, done)))
        if shards:
            pausing = shards.pause.requested
            if time.monotonic() - saved_at >= shards.every_seconds or done == total or pausing:
                shards.save(stage, saved_rows, torch.cat(pieces[saved_pieces:]))
                saved_pieces, saved_rows, saved_at = len(pieces), done, time.monotonic()
            if pausing:
                log.info("Saved the %s at image %d", stage, done)
                shards.pause.take()
        on_progress(stage, done, total)
    return torch.cat(pieces)
