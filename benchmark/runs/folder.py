"""The files in a cell's folder. docs/formats.md describes them."""

import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from traceback import format_exception
from typing import Any

from benchmark.config.cell import Cell
from benchmark.errors import LOST_RANK, reason
from benchmark.runs.migrations import folder_of
from benchmark.runs.progress import log_path
from benchmark.runs.records import SETTINGS, DamagedResultError, read_result, settings_record
from benchmark.support.files import (
    TEMPORARY_SUFFIX,
    is_held,
    last_lines,
    write_atomically,
    write_json,
)

SAMPLES, LABELS, MISTAKES = "samples.png", "labels.csv", "mistakes.png"
LABELS_PAGE, WEIGHTS = "labels.html", "weights.safetensors"
# A finished run that has lost one of these makes it again.
RESTORED = (SAMPLES, LABELS, MISTAKES, LABELS_PAGE, WEIGHTS)
STATES = ("missing", "queued", "running", "interrupted", "failed", "done")
REAL_IMAGES = "real.png"
SUMMARY = "summary.json"  # `relabel` writes this in place of a result.


def file_beside(result_path: Path, name: str) -> Path:
    """result.json goes with samples.png, and result.ID.json with samples.ID.png."""
    path = result_path.with_name(name)
    return path.with_stem(result_path.stem.replace("result", path.stem, 1))


def labels_beside(result_path: Path) -> Path:
    return file_beside(result_path, LABELS)


def samples_beside(result_path: Path) -> Path:
    return file_beside(result_path, SAMPLES)


class RunFolder:
    def __init__(self, results_dir: Path, cell: Cell) -> None:
        self.cell = cell
        self.path = folder_of(cell, results_dir)
        self.latest_result = self.path / "result.json"
        self.log = log_path(self.path)
        self.error = self.path / "error.txt"
        self.shards = self.path / f"evaluation.{cell.evaluation_id}"
        self.lock = self.path / ".lock"
        self.progress = self.path / f".progress.{cell.evaluation_id}.json"
        self.jobs = self.path / "slurm"
        self.last_job = self.jobs / f"job.{cell.evaluation_id}.json"

    def result(self) -> Path | None:
        """Find the result with all of the cell's settings: the latest one, or one that was kept."""
        for path in (self.latest_result, *self.path.glob("result.*.json")):
            with suppress(OSError, DamagedResultError):
                if read_result(path)["evaluation_id"] == self.cell.evaluation_id:
                    return path
        return None

    def state(self, queued: Collection[str] = ()) -> str:
        if self.result():
            return "done"
        if is_held(self.lock):
            return "running"
        if self.cell.evaluation_id in queued:
            return "queued"
        if self.error.is_file():
            return "failed"
        if self.shards.is_dir():
            return "interrupted"
        # With another evaluation's result here, nothing was cut short: this one is yet to be made.
        return "interrupted" if self.log.exists() and not self.was_evaluated() else "missing"

    def lost_files(self) -> list[str]:
        """List the files that the result was written with, and that are no longer there."""
        if (path := self.result()) is None or self.cell.evaluation.study:
            return []
        names = [name for name in read_result(path).get("files", ()) if name in RESTORED]
        shared = {WEIGHTS: path.with_name(WEIGHTS)}  # Every evaluation is of the same weights.
        return [name for name in names if not shared.get(name, file_beside(path, name)).exists()]

    def was_evaluated(self) -> bool:
        return any(self.path.glob("result*.json"))

    def logged_steps(self) -> int:
        for line in reversed(last_lines(self.log)):
            with suppress(ValueError, KeyError, TypeError):
                return int(json.loads(line)["step"])
        return 0

    def failure(self) -> str | None:
        """The first line of error.txt is the reason; the traceback follows it."""
        try:
            return self.error.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        except OSError:
            return None

    def record_failure(self, reason: str, traceback: str = "") -> None:
        with suppress(OSError):  # On a full disk, the reason still reaches the terminal.
            write_atomically(self.error, f"{' '.join(reason.split())}\n\n{traceback}")

    def record_error(self, error: Exception, rank: int = 0) -> None:
        """Only the leader notes that a rank has gone, and only if that one has not said why."""
        if (why := reason(error)) != LOST_RANK or not (rank or self.error.exists()):
            self.record_failure(why, "".join(format_exception(error)))

    def begin_attempt(self) -> None:
        """Clear away what the last attempt left, and store the settings, so that it can resume.

        The caller must hold the lock, or this would take a live writer's file.
        """
        self.error.unlink(missing_ok=True)
        self.progress.unlink(missing_ok=True)
        for leftover in list(self.path.rglob(f".*{TEMPORARY_SUFFIX}")):
            if leftover.parent != self.jobs:  # A submission writes there without the lock.
                leftover.unlink()
        write_json(self.path / SETTINGS, settings_record(self.cell))

    def write_result(
        self,
        result: dict[str, Any],
        samples_png: bytes | None,
        beside: Mapping[str, bytes] | None = None,
    ) -> Path:
        """A study goes under its own id, so that result.json always has the metrics."""
        if self.cell.evaluation.study:
            path = self._kept_result(self.cell.evaluation_id)
        else:
            path = self.latest_result
            self._make_way()
            for name, content in {SAMPLES: samples_png, **(beside or {})}.items():
                if content is not None:
                    write_atomically(self.path / name, content)
            result = result | {"files": [name for name in RESTORED if (self.path / name).exists()]}
        write_json(path, result)
        shutil.rmtree(self.shards, ignore_errors=True)
        self.progress.unlink(missing_ok=True)
        return path

    def _make_way(self) -> None:
        """An earlier evaluation of the same weights is kept, under its own id."""
        with suppress(FileNotFoundError, DamagedResultError):
            kept = self._kept_result(read_result(self.latest_result)["evaluation_id"])
            names = (SAMPLES, LABELS, MISTAKES, LABELS_PAGE)
            for path in filter(Path.exists, (self.path / name for name in names)):
                write_atomically(file_beside(kept, path.name), path.read_bytes())
            self.latest_result.replace(kept)

    def _kept_result(self, evaluation_id: str) -> Path:
        return self.path / f"result.{evaluation_id}.json"
