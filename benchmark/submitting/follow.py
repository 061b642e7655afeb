"""wait=true: watching a plan's jobs until none is left."""

import logging
import time
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.live import Live

from benchmark.planning.plan import Plan
from benchmark.reporting.states import describe, live_table
from benchmark.runs.estimates import Estimator
from benchmark.runs.jobs import Jobs
from benchmark.runs.survey import UNDER_WAY, Standing, folders_of, survey
from benchmark.slurm.queue import Job, cancel, read_queue

log = logging.getLogger(__name__)

LEAST_POLL_SECONDS, MOST_POLL_SECONDS = 2.0, 60.0  # squeue is not free, and sites count its calls
LATE_FILE_SECONDS = 90  # a network file system may take a minute to show a new file


def follow(plan: Plan, top_up: Callable[[], bool]) -> list[Standing]:
    """`top_up` is called whenever a job has ended, and says whether it submitted another."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    folders, estimator = folders_of(plan), Estimator(plan.site)
    standings: list[Standing] = []
    ours: list[Job] = []
    started_at = changed_at = time.monotonic()
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            jobs = Jobs(plan.site.results_dir, read_queue())
            before, standings = standings, survey(folders, jobs)
            if changes := _changes(before, standings):
                changed_at = time.monotonic()
            if console.is_terminal:
                rows = describe(standings, estimator)
                live.update(live_table(rows, most=max(1, console.height - 5)), refresh=True)
            for one in changes:
                if not console.is_terminal or one.state not in UNDER_WAY:
                    log.info("%s: %s", one.folder.cell.title, one.state)
            # A cell is done a moment before its job has gone, and a submit limit counts that job.
            earlier, ours = ours, [job for x in plan.cells if (job := jobs.live(jobs.cell_tag(x)))]
            busy = ours or any(one.state in UNDER_WAY for one in standings)
            late = time.monotonic() - changed_at < LATE_FILE_SECONDS and _unseen(standings, jobs)
            topped_up = top_up() if len(ours) < len(earlier) or not busy else False
            if not (busy or late or topped_up or _report_is_running(plan, jobs)):
                return standings
            waited = time.monotonic() - started_at
            time.sleep(min(max(LEAST_POLL_SECONDS, waited / 30), MOST_POLL_SECONDS))


def _changes(before: Sequence[Standing], now: Sequence[Standing]) -> list[Standing]:
    if not before:
        return []
    return [new for old, new in zip(before, now, strict=True) if old.state != new.state]


def _unseen(standings: Sequence[Standing], jobs: Jobs) -> bool:
    """Whether a job has completed whose result is not here yet."""
    ended = [jobs.ended.get(one.job_id or "") for one in standings if one.state != "done"]
    return any(job and job.state == "COMPLETED" for job in ended)


def _report_is_running(plan: Plan, jobs: Jobs) -> bool:
    """One that has not started is cancelled: the command that waited writes the report itself."""
    job = jobs.live(jobs.report_tag(plan)) if plan.writes_report else None
    if job and job.is_waiting:
        cancel([job])
    return bool(job and not job.is_waiting)
