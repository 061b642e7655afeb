"""A process that runs one cell and tells its parent how it goes."""

import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from multiprocessing.connection import Connection

from benchmark.errors import reason
from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.runs.folder import RunFolder

PROGRESS_SECONDS = 0.2


class _Messenger(logging.Handler):
    """Sends ("log", level, text) and ("progress", stage, done, total) up the pipe."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self.pipe, self._sent_at = pipe, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self.pipe.send(("log", record.levelno, record.getMessage()))

    def progress(self, stage: str, done: int, total: int) -> None:
        if done in (0, total) or time.monotonic() - self._sent_at > PROGRESS_SECONDS:
            self._sent_at = time.monotonic()
            self.pipe.send(("progress", stage, done, total))


def work(cell: Cell, site: Site, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    messenger = _Messenger(pipe)
    logging.getLogger("benchmark").addHandler(messenger)
    logging.getLogger("benchmark").setLevel(logging.INFO)
    try:
        from benchmark.training.run import run_cell  # slow, so only once the above is in place

        run_cell(cell, site, messenger.progress)
    except BrokenPipeError:
        os._exit(1)
    except Exception as error:
        RunFolder(site.results_dir, cell).record_failure(reason(error), traceback.format_exc())
        pipe.send(("failed", reason(error)))


def _end_with_parent() -> None:
    """After a kill -9 of the sweep, no worker trains on unseen."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
