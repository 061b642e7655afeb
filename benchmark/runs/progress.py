"""How a long loop reports its progress, and how it is told to save and stop."""

import json
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

from benchmark.runs.slurm_jobs import own_job_id
from benchmark.support.files import read_record, write_json
from benchmark.support.terminal import PLAIN_PROGRESS, duration_text

log = logging.getLogger(__name__)

OnProgress: TypeAlias = Callable[[str, int, int], None]  # It gets the stage, done and total.

KEPT_CHECKPOINTS = 2  # One more exists while the next is written.
EVERY_SECONDS = 3.0
FIRST_LINE_SECONDS, LINE_SECONDS = 5.0, 30.0
HELPER_PREFIX = "training the "  # The name of one of the method's earlier stages follows.


class StopRequest:
    """A loop that finds `requested` saves, and then calls `take`. This one never asks."""

    @property
    def requested(self) -> bool:
        return False

    def take(self) -> None:
        """This may end the process. If it returns, the loop goes on."""


NEVER_STOP = StopRequest()


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    seconds_left: float | None  # This is for the stage, at the pace that this process has kept.
    job_id: str | None

    @property
    def is_a_helpers(self) -> bool:
        return self.stage.startswith(HELPER_PREFIX)


class Pace:
    """It estimates the time left from the speed since the first report, to skip a slow start."""

    def __init__(self) -> None:
        self._first = (0, 0.0)
        self._last: tuple[int, int] | None = None

    def seconds_left(self, done: int, total: int, now: float) -> float | None:
        # A stage may start again, as encoding does for each set of images.
        if self._last is None or done < self._last[0] or total != self._last[1]:
            self._first = done, now
        self._last = done, total
        start, started_at = self._first
        return (total - done) * (now - started_at) / (done - start) if done > start else None


class ProgressLines:
    """It prints a plain line now and then, for a pipe or a job's log, where no bar is drawn."""

    def __init__(self, title: str) -> None:
        self._title, self._pace = title, Pace()
        self._due_at = time.monotonic() + FIRST_LINE_SECONDS

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        left = self._pace.seconds_left(done, total, now)
        if done < total and now >= self._due_at:
            self._due_at = now + LINE_SECONDS
            estimate = "" if left is None else f", about {duration_text(left)} left"
            log.log(PLAIN_PROGRESS, "%s", f"{self._title}: {done:,} of {total:,}{estimate}")


def log_path(folder: Path, stage: str | None = None) -> Path:
    """Name the training log of the method itself, or of one of its earlier stages."""
    return folder / ("log.jsonl" if stage is None else f"log.{stage}.jsonl")


def read_log(path: Path) -> list[dict[str, Any]]:
    """Read a log, if there is one. A line that a crash has cut short is skipped."""
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):
            lines.append(json.loads(text))
    return [line for line in lines if isinstance(line, dict) and isinstance(line.get("step"), int)]


def read_progress(path: Path) -> Progress | None:
    return read_record(Progress, path)


def noting_progress(path: Path, on_progress: OnProgress) -> OnProgress:
    """Wrap `on_progress`, so that it also keeps the file at `path` up to date."""
    paces: dict[str, Pace] = {}
    written_at = -math.inf

    def note(stage: str, done: int, total: int) -> None:
        nonlocal written_at
        now, is_new = time.monotonic(), stage not in paces
        left = paces.setdefault(stage, Pace()).seconds_left(done, total, now)
        if is_new or now - written_at >= EVERY_SECONDS:
            with suppress(OSError):  # A failure to write this must not stop the cell.
                write_json(path, asdict(Progress(stage, done, total, left, own_job_id())))
            written_at = now
        on_progress(stage, done, total)

    return note
