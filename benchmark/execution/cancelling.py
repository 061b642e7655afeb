"""Cancelling a plan's jobs. What they have saved stays."""

import logging

from benchmark.planning.plan import Plan
from benchmark.runs.jobs import Jobs
from benchmark.runs.survey import settled_jobs
from benchmark.slurm.queue import cancel, read_queue
from benchmark.units import counted

log = logging.getLogger(__name__)


def cancel_jobs(plan: Plan) -> None:
    """The report's job goes only with all of its cells, not with a part that a filter picks."""
    jobs = Jobs(plan.site.results_dir, read_queue())
    tags = [*map(jobs.cell_tag, plan.cells), jobs.report_tag(plan)]
    live = [job for tag in tags if (job := jobs.live(tag))]
    cancel(live)
    ids = f": {', '.join(job.id for job in live)}" if live else ""
    log.info("Cancelled %s%s.", counted(len(live), "job"), ids)
    if others := len(jobs.of_cells()) - sum(job in live for job in jobs.of_cells()):
        log.info("Not cancelled: %s of other cells in this folder.", counted(others, "job"))
    settled_jobs(plan)
