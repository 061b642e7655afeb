"""How far a running cell has come, in a small file that other machines can read."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark.files import read_record, write_json
from benchmark.slurm.client import own_job_id

EVERY_SECONDS = 3.0
HELPER_PREFIX = "training the "  # and the name of one of the method's earlier stages


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    seconds_left: float | None  # of the stage, at the pace that this process has kept
    job_id: str | None

    @property
    def is_a_helpers(self) -> bool:
        return self.stage.startswith(HELPER_PREFIX)


def read_progress(path: Path) -> Progress | None:
    return read_record(Progress, path)


def noting_progress(
    path: Path, on_progress: Callable[[str, int, int], None]
) -> Callable[[str, int, int], None]:
    """`on_progress`, which now keeps the file at `path` up to date as well."""
    first_seen: dict[str, tuple[int, float]] = {}
    written_at = -math.inf

    def note(stage: str, done: int, total: int) -> None:
        nonlocal written_at
        now = time.monotonic()
        if stage not in first_seen or now - written_at >= EVERY_SECONDS:
            start, started_at = first_seen.setdefault(stage, (done, now))
            left = (total - done) * (now - started_at) / (done - start) if done > start else None
            with suppress(OSError):  # not worth a cell
                write_json(path, asdict(Progress(stage, done, total, left, own_job_id())))
            written_at = now
        on_progress(stage, done, total)

    return note
