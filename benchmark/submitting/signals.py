"""What a job does when SLURM signals it.

USR2 warns of the time limit: save, then requeue. TERM comes with pre-emption, `scontrol requeue`
and scancel alike, and only SLURM knows which: save, then wait to be killed. Exiting would lose a
job that is in its grace time, and requeueing would undo scancel.
"""

import logging
import signal
import subprocess
import time

from submitit import JobEnvironment
from submitit.core.utils import UncompletedJobError

from benchmark.errors import UserError
from benchmark.runs.pause import Pause

log = logging.getLogger(__name__)

KILL_WAIT_SECONDS = 300  # no kill by then, and the TERM was somebody's own: training goes on


class JobSignals(Pause):
    """Make it in a submitit job, whose handler does the requeueing."""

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
            self._requeue(self._warning, None)  # exits, if it works
        except UncompletedJobError as error:
            raise UserError(
                "the job reached its time limit more often than hydra.launcher.max_num_timeout "
                "allows. The same command carries on from its checkpoint."
            ) from error
        except (subprocess.SubprocessError, OSError) as error:
            # As when SLURM is already requeueing it. If not, TERM will come at the limit.
            log.warning("the job could not requeue itself (%s)", error)

    def _on_warning(self, *_: object) -> None:
        self._warned = True
        signal.alarm(self._patience_seconds)

    def _on_term(self, *_: object) -> None:
        self._terminated = True

    def _on_alarm(self, *_: object) -> None:
        if self._warned and not self._terminated and not self._leaving:
            self.take()
