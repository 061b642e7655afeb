"""Running a plan's cells on this machine."""

import logging
from functools import partial
from pathlib import Path

from benchmark.execution.checks import checked, show_cost, without_missing_inception
from benchmark.execution.ending import conclude
from benchmark.planning.plan import Plan
from benchmark.runs.folder import RunFolder
from benchmark.runs.locks import announcing_queue
from benchmark.runs.survey import Standing, folders_of, survey
from benchmark.scheduling.pool import Failure, run_pool, slots
from benchmark.terminal import progress_bars
from benchmark.units import counted

log = logging.getLogger(__name__)


def run_here(plan: Plan) -> int:
    """A cell that a local process has is waited for. One that a job has is left to the job."""
    standings = survey(folders_of(plan))
    pending = [one for one in standings if one.state != "done" and not one.job]
    cells, site, free = [one.folder.cell for one in pending], plan.site, []
    if cells:
        from benchmark.training.runtime import devices  # torch takes seconds to import

        show_cost(plan, pending)
        free = slots(site, devices(site.device), cells)[: len(cells)]
        plan, cells = checked(plan, cells, len(free))
    log.info("%s", " ".join(plan.notes))
    done = sum(one.state == "done" for one in standings)
    log.info("Cells: %d done, %d to run.", done, len(cells))
    if on_slurm := sum(one.job is not None for one in standings):
        log.info("Left to SLURM, where they are queued or running: %s.", counted(on_slurm, "cell"))
    failures: list[Failure] = []
    if cells:
        log.info("Running %d at a time on %s.", len(free), ", ".join(dict.fromkeys(free)))
        queue = announcing_queue(site.results_dir, [cell.evaluation_id for cell in cells])
        with queue, progress_bars() as bars:
            failures = run_pool(cells, site, free, bars)
    # From the pool, since a full disk leaves no error.txt to read.
    failed = [Standing(one.folder, "failed", reason=one.reason) for one in failures]
    return conclude(plan, survey(folders_of(plan)), failed)


def run_alone(plan: Plan) -> Path:
    """Its one cell, in this process. Returns the result file."""
    (cell,), site = without_missing_inception(plan).cells, plan.site
    if result := RunFolder(site.results_dir, cell).result():
        log.info("%s is already done.", cell.title)
        return result
    from benchmark.training.run import run_cell  # torch takes seconds to import

    with progress_bars() as bars:
        return run_cell(cell, site, partial(bars.update, cell.title))
