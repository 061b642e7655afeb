"""A bounded pool with a process for each rank of a cell, so that no crash touches another cell."""

import itertools
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.config.cell import Cell
from benchmark.config.site import Site, thread_limit, usable_cores
from benchmark.config.swept import setting_text, swept_keys
from benchmark.errors import LESS_MEMORY, LOST_RANK, UserError, reason
from benchmark.runs.folder import RunFolder
from benchmark.support.terminal import Bars, gc_paused

if TYPE_CHECKING:
    from multiprocessing.context import ForkServerContext, SpawnContext

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 0.2
KILLED = 9  # the signal that Linux sends when memory runs out
# None of our own: the server would look for them in the current folder, and may find others there.
PRELOADED = ("torch", "torch._dynamo", "torchvision", "hydra", "rich.progress", "jinja2")


@dataclass(frozen=True)
class Failure:
    folder: RunFolder
    reason: str


@dataclass
class _Job:
    folder: RunFolder
    device: str
    processes: dict[Connection, BaseProcess]  # that have not ended, by their pipes
    reason: str | None = None
    title: str = ""
    started_at: float = field(default_factory=time.monotonic)


def slots(site: Site, devices: Sequence[str], cells: Sequence[Cell] = ()) -> list[str]:
    """For each worker, its ranks' devices with commas between: a GPU a rank, or shared cores.

    A lone last cell would leave cores idle, so it starts with the others if all are small.
    """
    on_cpu, ranks = list(devices) == ["cpu"], site.world_size
    if not on_cpu and len(devices) < ranks:
        raise UserError(
            f"world_size={ranks} needs as many GPUs, but device={site.device} gives {len(devices)}."
            "\nLower it, or write device=cpu."
        )
    if site.workers is not None:
        count = site.workers
    elif on_cpu:
        count = max(1, usable_cores() // (site.threads * ranks))
        small = all(cell.profile == "quick" for cell in cells)
        if small and len(cells) - 1 == count > 1 and thread_limit() is None:
            count += 1
    else:
        count = len(devices) // ranks
    count = min(count, site.max_jobs or count)
    each = [devices[index % len(devices)] for index in range(count * ranks)]
    return [",".join(each[start : start + ranks]) for start in range(0, len(each), ranks)]


def run_pool(cells: Sequence[Cell], site: Site, free: Sequence[str], bars: Bars) -> list[Failure]:
    """Run each cell on the next of the `free` slots, and return all that failed."""
    waiting, idle = deque(cells), deque(free)
    jobs: dict[Connection, _Job] = {}
    failures: list[Failure] = []
    ended, swept = itertools.count(1), swept_keys(cells)
    stores = tempfile.TemporaryDirectory(prefix="delta-bench-")
    try:
        while waiting or jobs:
            while waiting and idle:
                store = Path(stores.name, str(len(waiting)))
                job = _start(waiting.popleft(), site, idle.popleft(), store)
                jobs |= dict.fromkeys(job.processes, job)
                job.title = _title(job.folder.cell, swept)
                bars.update(job.title, "starting", 0, 1)
            ready = wait(list(jobs))
            for pipe in [pipe for pipe in jobs if pipe in ready]:
                if _receive(pipe, jobs[pipe], bars):
                    continue
                _reap(job := jobs.pop(pipe), pipe)
                if job.processes:
                    continue
                idle.append(job.device)
                if failure := _finish(job):
                    failures.append(failure)
                title, count = job.title, next(ended)
                seconds = time.monotonic() - job.started_at
                outcome = "FAILED" if failure else "done"
                bars.remove(title)
                log.info("[%d/%d] %s: %s after %.0f s", count, len(cells), title, outcome, seconds)
    finally:
        for pipe, job in jobs.items():
            job.processes[pipe].kill()
            job.processes[pipe].join()
        stores.cleanup()
    return failures


def _title(cell: Cell, swept: Sequence[str]) -> str:
    values = [f"{key}={setting_text(x)}" for key, x in cell.overrides.items() if key in swept]
    return " ".join([cell.title, *values])


def worker_context() -> "ForkServerContext | SpawnContext":
    """On Linux, workers are forked from a server that has imported torch, which saves each 8 s."""
    if sys.platform != "linux":  # macOS's libraries do not survive a fork
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload(list(PRELOADED))
    # The server inherits this mask, so Ctrl-C spares its imports. The tracker's start clears it.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")


def _start(cell: Cell, site: Site, slot: str, store: Path) -> _Job:
    context, job = worker_context(), _Job(RunFolder(site.results_dir, cell), slot, {})
    for rank, device in enumerate(slot.split(",")):
        ours, theirs = context.Pipe(duplex=False)
        arguments = cell, replace(site, device=device), theirs, rank, store
        job.processes[ours] = context.Process(target=work, args=arguments)
        job.processes[ours].start()
        theirs.close()
    return job


def _receive(pipe: Connection, job: _Job, bars: Bars) -> bool:
    """Handle one message. False once the worker has ended."""
    try:
        kind, *content = pipe.recv()
    except (EOFError, OSError):
        return False
    if kind == "progress":
        bars.update(job.title, *content)
    elif kind == "log":
        log.log(content[0], "%s", content[1])
    elif job.reason in (None, LOST_RANK):
        job.reason = content[0]
    return True


def _reap(job: _Job, pipe: Connection) -> None:
    """After a rank that has failed, the others would only wait."""
    pipe.close()
    (process := job.processes.pop(pipe)).join()
    code = process.exitcode or 0
    if code and job.reason in (None, LOST_RANK):
        job.reason = f"the worker exited with status {code}"
        if code < 0:
            job.reason = f"the worker was killed by signal {-code}"
        if code == -KILLED:
            job.reason += f", perhaps for want of memory. {LESS_MEMORY}"
    if job.reason not in (None, LOST_RANK):
        for other in job.processes.values():
            other.kill()


def _finish(job: _Job) -> Failure | None:
    if job.folder.result():
        return None
    why = job.reason or "the worker exited with status 0"
    if job.folder.failure() != why:  # or the worker has recorded it, with its traceback
        job.folder.record_failure(why)
    return Failure(job.folder, why)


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


def work(
    cell: Cell, site: Site, pipe: Connection, rank: int = 0, store: Path | None = None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    messenger = _Messenger(pipe)
    logging.getLogger("benchmark").addHandler(messenger)
    logging.getLogger("benchmark").setLevel(logging.ERROR if rank else logging.INFO)
    try:
        with gc_paused():  # slow, so only once the above is in place
            from benchmark.launch.run_cell import run_as_rank
        run_as_rank(cell, site, rank, 0, store, (lambda *_: None) if rank else messenger.progress)
    except BrokenPipeError:
        os._exit(1)
    except Exception as error:
        RunFolder(site.results_dir, cell).record_error(error, rank)
        pipe.send(("failed", reason(error)))


def _end_with_parent() -> None:
    """After a kill -9 of the sweep, no worker trains on unseen."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
