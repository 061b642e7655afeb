"""Asking SLURM about a plan: whether it can go there, following its jobs, and cancelling them."""

import logging
import math
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live

from benchmark.config.arguments import Arguments
from benchmark.config.composer import Composer
from benchmark.config.placement import Host
from benchmark.config.plan import Plan, compose_grid
from benchmark.config.swept import swept_keys
from benchmark.errors import UserError
from benchmark.reporting.status_table import describe, live_table
from benchmark.runs import slurm_jobs
from benchmark.runs.estimates import Estimator
from benchmark.runs.slurm_jobs import Jobs
from benchmark.runs.status import UNDER_WAY, CellStatus, folders_of, read_statuses, settled_jobs
from benchmark.support.terminal import counted

log = logging.getLogger(__name__)

LEAST_POLL_SECONDS, MOST_POLL_SECONDS = 2.0, 60.0  # Sites count the calls of squeue.
LATE_FILE_SECONDS = 90  # A network file system may take a minute to show a new file.


def plan_here(arguments: Arguments, default_grid: str | None = None) -> tuple[Plan, Composer]:
    host = Host(slurm_jobs.controller_answers, in_allocation=slurm_jobs.own_job_id() is not None)
    plan, composer = compose_grid(arguments, default_grid, host)
    # An outage must not turn `make table1` into a quick run that overwrites the paper's table.
    used_slurm = (plan.site.results_dir / slurm_jobs.SHARED_FOLDER).is_dir()
    if plan.for_want_of_slurm and used_slurm and slurm_jobs.is_installed():
        raise UserError(
            f"{plan.site.results_dir} has been used with SLURM, and no controller answers now.\n"
            "Try again later, or write site=local to work on this machine."
        )
    return plan, composer


def follow(plan: Plan, top_up: Callable[[], bool] | None = None) -> list[CellStatus]:
    """`top_up` submits what a limit has held back, and says whether any is still held back."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    folders, estimator = folders_of(plan), Estimator(plan.site)
    statuses: list[CellStatus] = []
    places_taken: float = math.inf  # A submit limit counts all of the user's jobs.
    started_at = changed_at = time.monotonic()
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            jobs = Jobs(plan.site.results_dir, queue := slurm_jobs.read_queue())
            before, statuses = statuses, read_statuses(folders, jobs)
            pairs = zip(before, statuses, strict=False)  # The first poll finds no change.
            if changes := [new for old, new in pairs if old.state != new.state]:
                changed_at = time.monotonic()
            if console.is_terminal:
                rows, most = describe(statuses, estimator), max(1, console.height - 5)
                live.update(live_table(rows, most, swept_keys(plan.cells)), refresh=True)
            for one in changes:
                if not console.is_terminal or one.state not in UNDER_WAY:
                    log.info("%s: %s", one.folder.cell.title, one.state)

            if top_up and any(one.ended_as == "CANCELLED" for one in changes):
                log.info("A job was cancelled, so no more are submitted.")
                top_up = None
            taken_before, places_taken = places_taken, sum(job.is_live for job in queue)
            if top_up and places_taken < taken_before:
                top_up = top_up if top_up() else None
                places_taken = sum(job.is_live for job in slurm_jobs.read_queue())
                continue

            late = time.monotonic() - changed_at < LATE_FILE_SECONDS
            if not (
                any(one.state in UNDER_WAY for one in statuses)
                or any(jobs.live(jobs.cell_tag(cell)) for cell in plan.cells)
                or (top_up and places_taken)
                or (late and any(one.ended_as == "COMPLETED" for one in statuses))
                or _report_is_running(plan, jobs)
            ):
                return statuses
            waited = time.monotonic() - started_at
            time.sleep(min(max(LEAST_POLL_SECONDS, waited / 30), MOST_POLL_SECONDS))


def _report_is_running(plan: Plan, jobs: Jobs) -> bool:
    """A report job that has not started is cancelled, since this command writes the report."""
    job = jobs.live(jobs.report_tag(plan)) if plan.writes_report else None
    if job and job.is_waiting:
        slurm_jobs.cancel([job])
    return bool(job and not job.is_waiting)


def cancel_jobs(plan: Plan) -> None:
    """A report's job goes too, unless it waits for jobs that stay."""
    jobs = Jobs(plan.site.results_dir, slurm_jobs.read_queue())
    live = [job for cell in plan.cells if (job := jobs.live(jobs.cell_tag(cell)))]
    ids, waiting = {job.id for job in live}, jobs.sharing_files(jobs.report_tag(plan))
    staying = {job.id for job in jobs.of_cells()} - ids
    reports = [job for job in waiting if ids and staying.isdisjoint(job.after)]
    slurm_jobs.cancel([*live, *reports])
    also = ", and the report's" if reports else ""
    log.info("Cancelled the jobs of %s%s.", counted(len(live), "cell"), also)
    if staying:
        log.info("Not cancelled: %s of other cells in this folder.", counted(len(staying), "job"))
    settled_jobs(plan)
