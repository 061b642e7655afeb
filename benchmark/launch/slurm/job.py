"""What runs inside a job. Its arguments are pickled at submission, with every setting resolved.

SLURM's USR2 warns of the time limit: save, then requeue. TERM comes with pre-emption, `scontrol
requeue` and scancel alike, and only SLURM knows which: save, then wait to be killed. Exiting would
lose a job that is in its grace time, and requeueing would undo scancel.
"""

import logging
import os
import signal
import subprocess
import time
from pathlib import Path

from submitit import JobEnvironment
from submitit.core.utils import UncompletedJobError
from submitit.helpers import Checkpointable, TorchDistributedEnvironment

from benchmark.config.cell import Cell
from benchmark.config.plan import Plan
from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import StopRequest
from benchmark.runs.status import folders_of, read_statuses_anyhow
from benchmark.support.terminal import gc_paused, show_notes

log = logging.getLogger(__name__)

KILL_WAIT_SECONDS = 300  # With no kill by then, the TERM was not SLURM's, and training goes on.


class JobSignals(StopRequest):
    """The signals of a submitit job. Its own handler is kept, and does the requeueing."""

    def __init__(self, warning_seconds: int) -> None:
        self._warning = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]
        self._warned = self._terminated = self._leaving = False
        # Scoring, or waiting for a lock, has nothing to save and may not look up in time.
        self._patience_seconds = max(1, warning_seconds // 2)
        self._requeue = signal.signal(self._warning, self._on_warning)
        signal.signal(signal.SIGTERM, self._on_term)
        signal.signal(signal.SIGALRM, self._on_alarm)

    @property
    def requested(self) -> bool:
        return self._warned or self._terminated

    def take(self) -> None:
        self._leaving = True
        try:
            while self.requested:
                if self._terminated:
                    log.info("SLURM is ending this job.")
                    time.sleep(KILL_WAIT_SECONDS)
                    self._terminated = False
                else:
                    self._warned = False
                    self._try_requeue()
        finally:
            self._leaving = False

    def ignore_warnings(self) -> None:
        """Once the cell has ended, there is nothing to requeue for."""
        signal.signal(self._warning, signal.SIG_IGN)
        signal.alarm(0)

    def _try_requeue(self) -> None:
        assert callable(self._requeue)
        try:
            self._requeue(self._warning, None)  # This exits, if it works.
        except UncompletedJobError as error:
            raise UserError(
                "the job reached its time limit more often than hydra.launcher.max_num_timeout "
                "allows. The same command carries on from its checkpoint."
            ) from error
        except (subprocess.SubprocessError, OSError) as error:
            # SLURM may already be requeueing it. If not, TERM will come at the limit.
            log.warning("the job could not requeue itself (%s)", error)

    def _on_warning(self, *_: object) -> None:
        self._warned = True
        signal.alarm(self._patience_seconds)

    def _on_term(self, *_: object) -> None:
        self._terminated = True

    def _on_alarm(self, *_: object) -> None:
        if self._warned and not self._terminated and not self._leaving:
            self.take()


class CellTask(Checkpointable):
    """submitit requeues only a `Checkpointable`. The real state is in the cell's folder."""

    def __call__(self, cell: Cell, site: Site, warning_seconds: int) -> None:
        signals = JobSignals(warning_seconds)
        show_notes()
        job, folder = JobEnvironment(), RunFolder(site.results_dir, cell)
        try:
            with gc_paused():  # The import is slow, so it waits until signals are caught.
                from benchmark.launch.run_cell import run_as_rank
            _check_gpu(site)
            where = job.global_rank, job.local_rank, _meeting_place(job, folder)
            log.info("Result: %s", run_as_rank(cell, site, *where, pause=signals))
        except Exception as error:
            folder.record_error(error, job.global_rank)
            if signals.requested:  # A signal reaches child processes too, and may be the cause.
                signals.take()
            raise
        finally:
            signals.ignore_warnings()


def _meeting_place(job: JobEnvironment, folder: RunFolder) -> Path | None:
    """Ranks on several nodes meet at a port of the first, which the environment then names."""
    if job.num_nodes > 1:
        TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
        return None
    return folder.jobs / f".ranks.{job.job_id}.{os.environ.get('SLURM_RESTART_COUNT', 0)}"


def _check_gpu(site: Site) -> None:
    """device=auto must not sit on a GPU while it trains on the CPU."""
    import torch

    from benchmark.training.gpu_driver import why_no_gpu

    given = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    if given and site.device != "cpu" and not torch.cuda.is_available():
        raise UserError(f"the job has a GPU, but {why_no_gpu()}")


def report_task(plan: Plan) -> None:
    from benchmark.reporting.grid_report import write_grid_report

    show_notes()
    statuses = read_statuses_anyhow(folders_of(plan))
    write_grid_report(plan, statuses)
    for one in statuses:
        if one.state != "done":
            print(f"{one.folder.cell.title}: {one.reason or one.state}")
    if all(one.state != "done" for one in statuses):
        raise UserError("no cell is done, so there is nothing to report")
