"""Cancelling a plan's jobs. What they have saved stays."""

import logging

from benchmark.planning.plan import Plan
from benchmark.runs.jobs import Jobs
from benchmark.runs.survey import settled_jobs
from benchmark.slurm.queue import cancel, read_queue
from benchmark.units import counted

log = logging.getLogger(__name__)


def cancel_jobs(plan: Plan) -> None:
    """A report's job goes too, unless it waits for jobs that stay."""
    jobs = Jobs(plan.site.results_dir, read_queue())
    live = [job for cell in plan.cells if (job := jobs.live(jobs.cell_tag(cell)))]
    ids, waiting = {job.id for job in live}, jobs.sharing_files(jobs.report_tag(plan))
    staying = {job.id for job in jobs.of_cells()} - ids
    reports = [job for job in waiting if ids and staying.isdisjoint(job.after)]
    cancel([*live, *reports])
    also = ", and the report's" if reports else ""
    log.info("Cancelled the jobs of %s%s.", counted(len(live), "cell"), also)
    if staying:
        log.info("Not cancelled: %s of other cells in this folder.", counted(len(staying), "job"))
    settled_jobs(plan)
