"""A bounded pool with a process a cell, so that no crash of one cell touches another."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING

from benchmark.config.cell import Cell
from benchmark.config.site import Site, usable_cores
from benchmark.errors import LESS_MEMORY, reason
from benchmark.runs.folder import RunFolder
from benchmark.terminal import Bars, gc_paused

if TYPE_CHECKING:
    from multiprocessing.context import ForkServerContext, SpawnContext

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 0.2
KILLED = 9  # the signal that Linux sends when memory runs out


@dataclass(frozen=True)
class Failure:
    folder: RunFolder
    reason: str


@dataclass
class _Job:
    folder: RunFolder
    device: str
    process: BaseProcess
    reason: str | None = None
    started_at: float = field(default_factory=time.monotonic)


def slots(site: Site, devices: Sequence[str], cells: Sequence[Cell] = ()) -> list[str]:
    """A device for each worker: one worker a GPU, or the cores shared out.

    A lone last cell would leave cores idle, so it starts with the others if all are small.
    """
    if site.workers is not None:
        count = site.workers
    elif list(devices) == ["cpu"]:
        count = max(1, usable_cores() // site.threads)
        if len(cells) - 1 == count > 1 and all(cell.profile == "quick" for cell in cells):
            count += 1
    else:
        count = len(devices)
    count = min(count, site.max_jobs or count)
    return [devices[index % len(devices)] for index in range(count)]


def run_pool(cells: Sequence[Cell], site: Site, free: Sequence[str], bars: Bars) -> list[Failure]:
    """Run each cell on the next of the `free` slots, and return all that failed."""
    waiting, idle = deque(cells), deque(free)
    jobs: dict[Connection, _Job] = {}
    failures: list[Failure] = []
    try:
        while waiting or jobs:
            while waiting and idle:
                pipe, job = _start(waiting.popleft(), site, idle.popleft())
                jobs[pipe] = job
                bars.update(job.folder.cell.title, "starting", 0, 1)
            ready = wait(list(jobs))
            for pipe in [pipe for pipe in jobs if pipe in ready]:
                if _receive(pipe, jobs[pipe], bars):
                    continue
                job = jobs.pop(pipe)
                pipe.close()
                idle.append(job.device)
                if failure := _finish(job):
                    failures.append(failure)
                title, count = job.folder.cell.title, len(cells) - len(waiting) - len(jobs)
                seconds = time.monotonic() - job.started_at
                outcome = "FAILED" if failure else "done"
                bars.remove(title)
                log.info("[%d/%d] %s: %s after %.0f s", count, len(cells), title, outcome, seconds)
    finally:
        for job in jobs.values():
            job.process.kill()
            job.process.join()
    return failures


def worker_context() -> "ForkServerContext | SpawnContext":
    """On Linux, workers are forked from a server that has imported torch, which saves each 8 s."""
    if sys.platform != "linux":  # macOS's libraries do not survive a fork
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload(["torch", "torch._dynamo", "torchvision"])
    # The server inherits this mask, so Ctrl-C spares its imports. The tracker's start clears it.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")


def _start(cell: Cell, site: Site, device: str) -> tuple[Connection, _Job]:
    context = worker_context()
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(cell, replace(site, device=device), theirs))
    process.start()
    theirs.close()
    return ours, _Job(RunFolder(site.results_dir, cell), device, process)


def _receive(pipe: Connection, job: _Job, bars: Bars) -> bool:
    """Handle one message. False once the worker has ended."""
    try:
        kind, *content = pipe.recv()
    except (EOFError, OSError):
        return False
    if kind == "progress":
        bars.update(job.folder.cell.title, *content)
    elif kind == "log":
        log.log(content[0], "%s", content[1])
    else:
        job.reason = content[0]
    return True


def _finish(job: _Job) -> Failure | None:
    job.process.join()
    if job.folder.result():
        return None
    if job.reason is None:
        code = job.process.exitcode or 0
        job.reason = f"the worker exited with status {code}"
        if code < 0:
            job.reason = f"the worker was killed by signal {-code}"
        if code == -KILLED:
            job.reason += f", perhaps for want of memory. {LESS_MEMORY}"
        job.folder.record_failure(job.reason)
    return Failure(job.folder, job.reason)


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
        with gc_paused():  # slow, so only once the above is in place
            from benchmark.launch.run_cell import run_cell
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
