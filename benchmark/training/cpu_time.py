"""Telling the user, before the first step, that a cell is too large for a CPU."""

import logging
import time

import torch
from torch.nn import functional

from benchmark.planning.settings import Site
from benchmark.planning.work import count_work
from benchmark.runs.folder import RunFolder
from benchmark.units import duration_text

log = logging.getLogger(__name__)

LEAST_FLOP = 5e13  # about ten minutes of a slow CPU; no smaller cell is timed
SHARE_OF_PEAK = 0.4  # that a U-Net's step reaches, with its norms and its optimiser
LONG_SECONDS = 3600


def announce_cpu_time(folder: RunFolder, site: Site) -> None:
    """From the cell's counted FLOPs, and this machine's speed at one convolution."""
    work, steps = count_work(folder.cell), folder.cell.training.steps
    if work is None or folder.was_evaluated() or "network" not in folder.cell.method.arguments:
        return
    done = folder.logged_steps()
    flop = (
        (steps - done) * work.step_flop + work.evaluation_flop + (0 if done else work.stages_flop)
    )
    if flop < LEAST_FLOP:
        return
    seconds = flop / (SHARE_OF_PEAK * _flop_a_second(site.threads))
    said = f"{folder.cell.title} will take roughly {duration_text(seconds)} on this CPU."
    if seconds < LONG_SECONDS:
        log.info("%s", said)
    else:
        log.warning("%s It needs a GPU. Ctrl-C loses nothing, and a GPU can carry on.", said)


def _flop_a_second(threads: int) -> float:
    torch.set_num_threads(threads)
    images, weights, seconds = torch.ones(16, 64, 32, 32), torch.ones(64, 64, 3, 3), []
    for _ in range(5):
        started = time.perf_counter()
        functional.conv2d(images, weights, padding=1)
        seconds.append(time.perf_counter() - started)
    return 2 * images.numel() * weights[0].numel() / min(seconds)
