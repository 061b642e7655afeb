"""What runs inside the jobs. Their arguments are pickled at submission, every setting resolved."""

import logging
import os
import traceback

from submitit.helpers import DelayedSubmission

from benchmark.errors import UserError, reason
from benchmark.planning.cell import Cell
from benchmark.planning.plan import Plan
from benchmark.planning.settings import Site
from benchmark.planning.work import count_work
from benchmark.runs.folder import RunFolder
from benchmark.runs.jobs import Jobs
from benchmark.runs.survey import folders_of, survey
from benchmark.slurm.client import SlurmError
from benchmark.submitting.signals import JobSignals
from benchmark.terminal import show_notes

log = logging.getLogger(__name__)

MOST_CPU_FLOP = 1e15  # some hours of one core
MOST_CPU_IMAGES = 500_000  # where FLOPs are not known; between `quick` and `small` on CIFAR


class CellTask:
    def checkpoint(self, *arguments: object) -> DelayedSubmission:
        """submitit requeues only a task that has this. The real state is in the cell's folder."""
        return DelayedSubmission(self, *arguments)

    def __call__(self, cell: Cell, site: Site, warning_seconds: int) -> None:
        signals = JobSignals(warning_seconds)
        show_notes()
        try:
            from benchmark.training.run import run_cell  # slow, so only once signals are caught

            _check_gpu(cell, site)
            log.info("Result: %s", run_cell(cell, site, pause=signals))
        except Exception as error:
            RunFolder(site.results_dir, cell).record_failure(reason(error), traceback.format_exc())
            if signals.requested:  # a signal reaches child processes too, and may be the cause
                signals.take()
            raise
        finally:
            signals.ignore_warnings()


def _check_gpu(cell: Cell, site: Site) -> None:
    """device=auto must not sit on a GPU for weeks while it trains on the CPU."""
    import torch

    given = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    if site.device != "auto" or not given or torch.cuda.is_available():
        return
    what = f"the job has a GPU, but torch {torch.__version__} cannot use it"
    work, steps = count_work(cell), cell.training.steps
    flop = work.step_flop * steps + work.stages_flop if work else 0
    images = steps * cell.training.batch_size
    if flop > MOST_CPU_FLOP if work else images > MOST_CPU_IMAGES:
        raise UserError(
            f"{what}.\nInstall a torch that suits the node's driver, or use device=cpu."
        )
    log.warning("%s; training on the CPU", what)


def report_task(plan: Plan) -> None:
    from benchmark.reporting.report import write_grid_report

    show_notes()
    try:
        standings = survey(folders_of(plan))
    except SlurmError:  # some sites' nodes cannot ask; the files alone give every number
        standings = survey(folders_of(plan), Jobs(plan.site.results_dir))
    write_grid_report(plan, standings)
    for one in standings:
        if one.state != "done":
            print(f"{one.folder.cell.title}: {one.reason or one.state}")
    if all(one.state != "done" for one in standings):
        raise UserError("no cell is done, so there is nothing to report")
