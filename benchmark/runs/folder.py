"""The files in a cell's folder, and reading result.json. docs/formats.md describes them."""

import json
import math
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from traceback import format_exception
from typing import Any

from benchmark.config.cell import Cell, settings_id
from benchmark.errors import LOST_RANK, UserError, reason
from benchmark.files import TEMPORARY_SUFFIX, is_held, last_lines, write_atomically, write_json
from benchmark.runs.progress import log_path

SCHEMA = 1
SAMPLES, LABELS, MISTAKES = "samples.png", "labels.csv", "mistakes.png"  # of result.json
LABELS_PAGE, WEIGHTS = "labels.html", "weights.safetensors"
RESTORED = (SAMPLES, LABELS, MISTAKES, LABELS_PAGE, WEIGHTS)  # if a finished run loses them
_FIELDS: dict[str, type] = {
    **dict.fromkeys(["dataset", "annotation", "method", "profile", "extractor"], str),
    **dict.fromkeys(["training_id", "evaluation_id", "weights_sha256", "labels_sha256"], str),
    **dict.fromkeys(["schema", "seed", "steps"], int),
    **dict.fromkeys(["metrics", "settings", "overrides", "display", "protocol"], dict),
}

STATES = ("missing", "queued", "running", "interrupted", "failed", "done")
REAL_IMAGES = "real.png"


class DamagedResultError(Exception):
    """The file is not a result that can be trusted."""


def read_result(path: Path) -> dict[str, Any]:
    try:
        result = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedResultError(f"{path} is damaged: it is not valid JSON") from error
    if not isinstance(result, dict):
        raise DamagedResultError(f"{path} is damaged: it is not a JSON object")
    if isinstance(result.get("schema"), int) and result["schema"] > SCHEMA:
        raise UserError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
    for key, kind in _FIELDS.items():
        if not isinstance(result.get(key), kind):
            raise DamagedResultError(f"{path} is damaged: `{key}` is missing or of the wrong type")
    if settings_id(result["settings"]) != result["evaluation_id"]:
        raise DamagedResultError(f"{path} is damaged: its settings do not match its id")
    for part in ("dataset", "annotation", "method"):
        shown = result["display"].get(part)
        if not (isinstance(shown, dict) and {"label", "position"} <= shown.keys()):
            raise DamagedResultError(f"{path} is damaged: `display` lacks its {part}")
    for name, value in result["metrics"].items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise DamagedResultError(f"{path} is damaged: metric `{name}` is not a finite number")
    return result


def sheet_beside(result_path: Path, name: str, evaluation_id: str) -> Path:
    """One of the pictures that a method shows of itself."""
    return result_path.with_name(f"{name}.{evaluation_id}.png")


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
        self.path = results_dir / cell.folder_name
        self.latest_result = self.path / "result.json"
        self.log = log_path(self.path)
        self.error = self.path / "error.txt"
        self.shards = self.path / f"evaluation.{cell.evaluation_id}"
        self.lock = self.path / ".lock"
        self.progress = self.path / f".progress.{cell.evaluation_id}.json"
        self.jobs = self.path / "slurm"
        self.last_job = self.jobs / f"job.{cell.evaluation_id}.json"

    def result(self) -> Path | None:
        """The result file with both of the cell's ids: the latest evaluation, or a kept one."""
        wanted = (self.cell.training_id, self.cell.evaluation_id)
        for path in (self.latest_result, self._kept_result(self.cell.evaluation_id)):
            with suppress(OSError, DamagedResultError):
                result = read_result(path)
                if (result["training_id"], result["evaluation_id"]) == wanted:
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
        """Those that its result was written with, under the names that they had then."""
        if (path := self.result()) is None or self.cell.evaluation.study:
            return []
        result = read_result(path)
        older = [SAMPLES] * bool(result.get("sample_grid")) + [LABELS] * ("label_review" in result)
        names = [name for name in result.get("files", older) if name in RESTORED]
        place = {
            name: path.with_name(name) if name == WEIGHTS else file_beside(path, name)
            for name in names
        }
        return [name for name in names if not place[name].exists()]

    def was_evaluated(self) -> bool:
        return any(self.path.glob("result*.json"))

    def stage_log(self, stage: str | None) -> Path:
        return log_path(self.path, stage)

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
        with suppress(OSError):  # on a full disk the reason still reaches the terminal
            write_atomically(self.error, f"{' '.join(reason.split())}\n\n{traceback}")

    def record_error(self, error: Exception, rank: int = 0) -> None:
        """That a rank has gone is worth noting only by the leader, and if it did not say why."""
        if (why := reason(error)) != LOST_RANK or not (rank or self.error.exists()):
            self.record_failure(why, "".join(format_exception(error)))

    def clear_last_attempt(self) -> None:
        """Only while holding the lock, or this would take a live writer's file."""
        self.error.unlink(missing_ok=True)
        self.progress.unlink(missing_ok=True)
        for leftover in list(self.path.rglob(f".*{TEMPORARY_SUFFIX}")):
            if leftover.parent != self.jobs:  # a submission writes there without the lock
                leftover.unlink()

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
