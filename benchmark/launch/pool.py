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
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from benchmark.config.cell import Cell
from benchmark.config.site import Site, thread_limit, usable_cores
from benchmark.config.swept import setting_text, swept_keys
from benchmark.errors import LESS_MEMORY, LOST_RANK, UserError, reason
from benchmark.runs.folder import RunFolder
from benchmark.runs.status import CellStatus
from benchmark.support.terminal import Bars, gc_paused, progress_bars

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 0.2
KILLED = 9  # Linux sends this signal when memory runs out.
# None is our own, since the server would look in the current folder, and may find others there.
PRELOADED = ("torch", "torch._dynamo", "torchvision", "hydra", "rich.progress", "jinja2")


@dataclass
class _Job:
    """A running cell, with the processes that have not yet ended, by their pipes."""

    folder: RunFolder
    title: str
    slot: str
    processes: dict[Connection, BaseProcess] = field(default_factory=dict)
    reason: str | None = None
    started_at: float = field(default_factory=time.monotonic)


def slots(site: Site, devices: Sequence[str], cells: Sequence[Cell] = ()) -> list[str]:
    """List each worker's devices, with commas between. A rank has a GPU, or shares the cores.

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


def run_pool(
    cells: Sequence[Cell],
    site: Site,
    free: Sequence[str],
    on_end: Callable[[Cell, float], None] = lambda *_: None,
) -> list[CellStatus]:
    """Run each cell on the next of the `free` slots, and return all that failed.

    The reasons come from the workers, since a full disk leaves no error.txt to read. `on_end` gets
    each cell with its seconds.
    """
    waiting, idle, failed = deque(cells), deque(free), []
    jobs: dict[Connection, _Job] = {}
    ended, swept = itertools.count(1), swept_keys(cells)
    with progress_bars() as bars, tempfile.TemporaryDirectory(prefix="delta-bench-") as stores:
        try:
            while waiting or jobs:
                while waiting and idle:
                    cell = waiting.popleft()
                    job = _Job(
                        RunFolder(site.results_dir, cell), _title(cell, swept), idle.popleft()
                    )
                    _start(job, site, Path(stores, str(len(waiting))))
                    jobs |= dict.fromkeys(job.processes, job)
                    bars.update(job.title, "starting", 0, 1)
                ready = wait(list(jobs))
                for pipe in [pipe for pipe in jobs if pipe in ready]:
                    if _receive(pipe, jobs[pipe], bars):
                        continue
                    _reap(job := jobs.pop(pipe), pipe)
                    if not job.processes:
                        idle.append(job.slot)
                        bars.remove(job.title)
                        on_end(job.folder.cell, time.monotonic() - job.started_at)
                        failed += _finish(job, f"{next(ended)}/{len(cells)}")
        finally:
            for pipe, job in jobs.items():
                job.processes[pipe].kill()
                job.processes[pipe].join()
    return failed


def _title(cell: Cell, swept: Sequence[str]) -> str:
    values = [f"{key}={setting_text(x)}" for key, x in cell.overrides.items() if key in swept]
    return " ".join([cell.title, *values])


def worker_context() -> Any:
    """On Linux, workers are forked from a server that has imported torch, which saves each 8 s."""
    if sys.platform != "linux":  # macOS's libraries do not survive a fork.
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


def _start(job: _Job, site: Site, store: Path) -> None:
    context = worker_context()
    for rank, device in enumerate(job.slot.split(",")):
        ours, theirs = context.Pipe(duplex=False)
        arguments = job.folder.cell, replace(site, device=device), theirs, rank, store
        job.processes[ours] = context.Process(target=_work, args=arguments)
        job.processes[ours].start()
        theirs.close()


def _receive(pipe: Connection, job: _Job, bars: Bars) -> bool:
    """Handle one message, or return False if the worker has ended."""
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
    """Collect a rank that has ended. If it failed, kill the others, which would only wait."""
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


def _finish(job: _Job, place: str) -> list[CellStatus]:
    """Say how the cell has ended, and return its status if it failed."""
    done, seconds = job.folder.result(), time.monotonic() - job.started_at
    log.info("[%s] %s: %s after %.0f s", place, job.title, "done" if done else "FAILED", seconds)
    if done:
        return []
    why = job.reason or "the worker exited with status 0"
    if job.folder.failure() != why:  # The worker may have recorded it, with its traceback.
        job.folder.record_failure(why)
    return [CellStatus(job.folder, "failed", reason=why)]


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


def _work(cell: Cell, site: Site, pipe: Connection, rank: int, store: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    messenger = _Messenger(pipe)
    logging.getLogger("benchmark").addHandler(messenger)
    logging.getLogger("benchmark").setLevel(logging.ERROR if rank else logging.INFO)
    try:
        with gc_paused():  # The import is slow, so it waits until the above is in place.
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
