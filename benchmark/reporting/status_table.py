"""The list of a plan's cells, their states and their cost: what `status` and a dry run print."""

import json
import logging
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from benchmark.config.plan import Plan
from benchmark.config.site import Site
from benchmark.config.swept import setting_text, swept_keys
from benchmark.reporting.results import grouped
from benchmark.runs.estimates import Estimate, Estimator
from benchmark.runs.folder import STATES
from benchmark.runs.progress import Progress, read_progress
from benchmark.runs.slurm_jobs import Job
from benchmark.runs.status import UNDER_WAY, CellStatus, folders_of, read_statuses
from benchmark.support.terminal import counted, duration_text, hours_text, print_columns, size_text

log = logging.getLogger(__name__)

PARTS = ("dataset", "annotation", "method")  # A column for each swept setting follows these.
STATUS_COLUMNS = ("seed", "state", "steps", "time left", "job", "note")
DRY_RUN_COLUMNS = (*STATUS_COLUMNS[:3], "GPU-hours (est.)", "from", "disk (est.)", "at its peak")
Row = dict[str, Any]


def show_states(plan: Plan, sbatch_options: Mapping[str, Sequence[str]] | None = None) -> None:
    """`sbatch_options` are indexed by evaluation id."""
    rows = describe(read_statuses(folders_of(plan)), Estimator(plan.site))
    if sbatch_options:
        rows = [row | {"sbatch_options": sbatch_options[row["evaluation_id"]]} for row in rows]
    if plan.format == "json":
        print(json.dumps(rows, indent=2))
        return
    log.info("%s", " ".join(plan.notes))
    swept = swept_keys(plan.cells)
    columns, rest = (DRY_RUN_COLUMNS, _cost) if plan.dry_run else (STATUS_COLUMNS, _progress)
    lines = [[*_which(row, swept), f"{row['step']}/{row['steps']}", *rest(row)] for row in rows]
    print_columns([*PARTS, *swept, *columns], lines)
    print(summary([row["state"] for row in rows]))
    if plan.dry_run:
        print("\n".join([*cost_lines(rows, plan.site), *_sbatch_lines(rows)]))
    for row in rows:
        if row["state"] == "failed":
            print(f"Failed: {row['folder']}\n  {row['reason']}")


def _which(row: Row, swept: Sequence[str]) -> list[str]:
    values = [setting_text(row["overrides"].get(key, "")) for key in swept]
    return [*(row[part] for part in PARTS), *values, str(row["seed"]), row["state"]]


def _sbatch_lines(rows: Sequence[Row]) -> list[str]:
    """List each distinct request, below the cells that make it."""
    left = [row for row in rows if "sbatch_options" in row and row["state"] != "done"]
    lines = []
    for options, some in grouped(left, lambda row: shlex.join(row["sbatch_options"])).items():
        which = dict.fromkeys(f"{row['method']} on {row['dataset']}" for row in some)
        lines += [f"{counted(len(some), 'job')} ({', '.join(which)}):", f"  sbatch {options}"]
    return lines


def summary(states: Sequence[str]) -> str:
    counts = Counter(states)
    parts = [f"{counts[state]} {state}" for state in reversed(STATES) if counts[state]]
    return f"Cells: {', '.join(parts) or 'none'}."


def live_table(rows: Sequence[Row], most: int, swept: Sequence[str] = ()) -> Table:
    """Where not all fit the window, those that are running or have gone wrong come first."""
    order = ("running", "failed", "interrupted", "queued", "missing", "done")
    shown = sorted(rows, key=lambda row: order.index(row["state"]))[:most] if rows[most:] else rows
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for name in (*PARTS, *swept, *("done" if x == "steps" else x for x in STATUS_COLUMNS)):
        table.add_column(name, no_wrap=name != "note")
    for row in shown:
        left, job, note = _progress(row)
        share = f"{row['step'] / row['steps']:.0%}"
        noted = Text(note, no_wrap=True, overflow="ellipsis")
        table.add_row(*map(Text, _which(row, swept)), share, left, job, noted)
    table.caption, table.caption_justify = summary([row["state"] for row in rows]), "left"
    return table


def describe(statuses: Sequence[CellStatus], estimator: Estimator) -> list[Row]:
    """docs/formats.md lists the keys."""
    return [_describe(one, estimator(one.folder.cell)) for one in statuses]


def _describe(status: CellStatus, estimate: Estimate) -> Row:
    folder, state, job = status.folder, status.state, status.job
    cell, steps = folder.cell, folder.cell.training.steps
    progress = read_progress(folder.progress) if state == "running" else None
    if progress and job and progress.job_id != job.id:
        progress = None  # It is an earlier attempt's.
    if progress and progress.is_a_helpers:
        step = 0
    elif progress:
        step = progress.done if progress.stage == "training" else steps
    else:
        step = steps if state == "done" else folder.logged_steps()
    whole = estimate.seconds(steps)
    return {
        **cell.coordinates,
        "state": state,
        "step": step,
        "steps": steps,
        "stage": progress.stage if progress else None,
        "stage_share": round(progress.done / progress.total, 3) if progress else None,
        "seconds_left": 0 if state == "done" else _seconds_left(estimate, progress, step, steps),
        "reason": status.reason,
        "job_id": status.job_id,
        "job_state": job.state if job else None,
        "waiting_for": _waiting_for(job) if job and job.is_waiting else None,
        "world_size": estimate.world_size,
        "estimated_gpu_hours": None if whole is None else round(whole / 3600, 6),
        "estimated_from": estimate.basis,
        "measured_on": estimate.measured_on,
        "estimated_disk_bytes": estimate.kept_bytes,
        "estimated_peak_disk_bytes": estimate.peak_bytes,
        "overrides": cell.overrides,
        "training_id": cell.training_id,
        "evaluation_id": cell.evaluation_id,
        "folder": str(folder.path),
    }


def _waiting_for(job: Job) -> str | None:
    behind_another = job.reason == "Dependency" and job.after
    return f"job {job.after[-1]}" if behind_another else job.reason or None


def _seconds_left(
    estimate: Estimate, progress: Progress | None, step: int, steps: int
) -> float | None:
    """Helpers count in full until all are trained. After training, only this stage counts."""
    if progress is None or progress.seconds_left is None or progress.is_a_helpers:
        seconds = estimate.seconds(steps - step, with_stages=not step)
        seconds = seconds and seconds / estimate.world_size
    else:
        later = estimate.evaluation_seconds if progress.stage == "training" else 0.0
        seconds = progress.seconds_left + later / estimate.world_size
    return None if seconds is None else round(seconds, 1)


def _progress(row: Row) -> list[str]:
    # A counted estimate is a GPU job's, and says nothing about a cell in a local queue.
    apt = row["stage"] or row["job_id"] or row["measured_on"]
    known = apt and row["state"] in UNDER_WAY and row["seconds_left"] is not None
    left = f"~{duration_text(row['seconds_left'])}" if known else ""
    return [left, row["job_id"] or "", _note(row)]


def _note(row: Row) -> str:
    if row["reason"]:
        return row["reason"] if len(row["reason"]) <= 60 else f"{row['reason'][:57]}..."
    if row["waiting_for"]:
        return f"waits: {row['waiting_for']}"
    if row["job_state"] not in (None, "PENDING", "RUNNING"):
        return row["job_state"].lower()
    if row["stage"] not in (None, "training"):
        return f"{row['stage']} {row['stage_share']:.0%}"
    return ""


def _cost(row: Row) -> list[str]:
    hours = row["estimated_gpu_hours"]
    time = ["?", ""] if hours is None else [hours_text(hours), row["estimated_from"]]
    sizes = [row["estimated_disk_bytes"], row["estimated_peak_disk_bytes"]]
    return time + ["?" if size is None else size_text(size) for size in sizes]


def hours_left(rows: Sequence[Row]) -> float:
    return sum((row["seconds_left"] or 0) * row["world_size"] for row in rows) / 3600


def disk_bytes(rows: Sequence[Row], at_once: int | None) -> tuple[int, int]:
    """Return what the cells keep, and the most that they hold while `at_once` of them run."""
    kept = [row["estimated_disk_bytes"] or 0 for row in rows]
    peaks = [row["estimated_peak_disk_bytes"] or 0 for row in rows]
    working = sorted((peak - size for peak, size in zip(peaks, kept, strict=True)), reverse=True)
    return sum(kept), sum(kept) + sum(working[:at_once])


def cost_lines(rows: Sequence[Row], site: Site) -> list[str]:
    if not (left := [row for row in rows if row["state"] != "done"]):
        return ["Nothing is left to run."]
    kept, most = disk_bytes(left, site.max_jobs)
    bases = {row["estimated_from"] for row in left}
    time = "unknown" if bases == {None} else hours_text(hours_left(left))
    disk = f"{size_text(kept)} of disk (up to {size_text(most)} meanwhile)"
    lines = [
        f"Estimate for the {counted(len(left), 'cell')} to run: {time} GPU-hours, and "
        f"{disk if kept else 'unknown disk'}."
    ]
    if "counted" in bases:
        training = site.float32_tflops if site.precision == "float32" else site.bfloat16_tflops
        lines.append(
            f"  counted: from FLOPs, if a GPU sustains {training:g} TFLOP/s in training and "
            f"{site.float32_tflops:g} in evaluation."
        )
    if hardware := sorted({row["measured_on"] for row in left if row["measured_on"]}):
        lines.append(f"  measured: at the speed of finished cells, on {'; '.join(hardware)}.")
    if unknown := sum(not row["estimated_disk_bytes"] for row in left):
        lines.append(
            f"  ?: the totals leave out what is not known of {counted(unknown, 'cell')}. "
            "docs/extending.md says how to declare a cost."
        )
    return lines
