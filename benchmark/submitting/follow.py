"""wait=true: watching a plan's jobs until none is left."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.live import Live

from benchmark.planning.plan import Plan
from benchmark.reporting.states import describe, live_table
from benchmark.runs.estimates import Estimator
from benchmark.runs.jobs import Jobs
from benchmark.runs.survey import UNDER_WAY, Standing, folders_of, survey
from benchmark.slurm.queue import cancel, read_queue

log = logging.getLogger(__name__)

LEAST_POLL_SECONDS, MOST_POLL_SECONDS = 2.0, 60.0  # squeue is not free, and sites count its calls
LATE_FILE_SECONDS = 90  # a network file system may take a minute to show a new file


def follow(plan: Plan, top_up: Callable[[], bool] | None = None) -> list[Standing]:
    """`top_up` submits what a limit has held back, and says whether any is still held back."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    folders, estimator = folders_of(plan), Estimator(plan.site)
    standings: list[Standing] = []
    places_taken: float = math.inf  # by all the user's jobs, which is what a limit counts
    started_at = changed_at = time.monotonic()
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            jobs = Jobs(plan.site.results_dir, queue := read_queue())
            before, standings = standings, survey(folders, jobs)
            if changes := _changes(before, standings):
                changed_at = time.monotonic()
            if console.is_terminal:
                rows = describe(standings, estimator)
                live.update(live_table(rows, most=max(1, console.height - 5)), refresh=True)
            for one in changes:
                if not console.is_terminal or one.state not in UNDER_WAY:
                    log.info("%s: %s", one.folder.cell.title, one.state)

            if top_up and any(one.ended_as == "CANCELLED" for one in changes):
                log.info("A job was cancelled, so no more are submitted.")
                top_up = None
            taken_before, places_taken = places_taken, sum(job.is_live for job in queue)
            if top_up and places_taken < taken_before:
                top_up = top_up if top_up() else None
                places_taken = sum(job.is_live for job in read_queue())
                continue

            late = time.monotonic() - changed_at < LATE_FILE_SECONDS
            if not (
                any(one.state in UNDER_WAY for one in standings)
                or any(jobs.live(jobs.cell_tag(cell)) for cell in plan.cells)
                or (top_up and places_taken)
                or (late and any(one.ended_as == "COMPLETED" for one in standings))
                or _report_is_running(plan, jobs)
            ):
                return standings
            waited = time.monotonic() - started_at
            time.sleep(min(max(LEAST_POLL_SECONDS, waited / 30), MOST_POLL_SECONDS))


def _changes(before: Sequence[Standing], now: Sequence[Standing]) -> list[Standing]:
    if not before:
        return []
    return [new for old, new in zip(before, now, strict=True) if old.state != new.state]


def _report_is_running(plan: Plan, jobs: Jobs) -> bool:
    """One that has not started is cancelled: the command that waited writes the report itself."""
    job = jobs.live(jobs.report_tag(plan)) if plan.writes_report else None
    if job and job.is_waiting:
        cancel([job])
    return bool(job and not job.is_waiting)
