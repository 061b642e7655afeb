"""Training steps, timed in turn on random images, so that a busy spell slows them all alike."""

import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.planning.work import count_work
from benchmark.runs.folder import RunFolder
from benchmark.training.build import build_batches, build_method
from benchmark.training.fallbacks import step_somehow
from benchmark.training.loop import train
from benchmark.training.micro_batch import activation_budget_bytes, fitting_micro_batch
from benchmark.training.runtime import Runtime
from delta_core import Batches, DiffusionMethod, Step, WeakLabels
from delta_core.seeding import stream

log = logging.getLogger(__name__)

IMAGES = 1000


@dataclass(frozen=True)
class StepCost:
    seconds: float  # the median
    vs_first: float  # the median of each round's ratio to the first cell's
    flop_vs_first: float | None


def step_costs(
    cells: Sequence[Cell], site: Site, device: torch.device, rounds: int
) -> list[StepCost]:
    steppers = [_stepper(cell, site, device) for cell in cells]
    timed = []
    for index in range(rounds + 1):  # the first round allocates memory and chooses kernels
        log.info(
            "Timing %s: round %d of %d", ", ".join(x.method.name for x in cells), index, rounds
        )
        timed.append([stepper(index) for stepper in steppers])
    works = [count_work(cell) for cell in cells]
    return [
        StepCost(
            statistics.median(seconds[i] for seconds in timed[1:]),
            statistics.median(seconds[i] / seconds[0] for seconds in timed[1:]),
            work.step_flop / works[0].step_flop if work and works[0] else None,
        )
        for i, work in enumerate(works)
    ]


class _EnoughError(Exception):
    """Ends the loop before its last step, which would write a checkpoint."""


def loop_overhead(cell: Cell, site: Site, device: torch.device, rounds: int) -> float:
    """The real loop's time outside the forward pass, backward pass and optimiser, over theirs.

    That is the batch, the noise, the EMA and the log, which here gets a line at every step.
    """
    cell = replace(cell, training=replace(cell.training, steps=rounds + 2))
    method, batches = _built(cell, device)
    starts: list[float] = []
    ends: list[float] = []
    shares, last = [], 0.0

    def on_progress(_stage: str, done: int, total: int) -> None:
        nonlocal last
        if done > 1:
            inside = ends[-1] - starts[0]
            shares.append((_now(device) - last) / inside - 1)
        if done == total - 1:
            raise _EnoughError
        starts.clear()
        last = _now(device)

    with (
        tempfile.TemporaryDirectory() as scratch,
        method.denoiser.register_forward_pre_hook(lambda *_: starts.append(_now(device))),
        register_optimizer_step_post_hook(lambda *_: ends.append(_now(device))),
        suppress(_EnoughError),
    ):
        site = replace(site, results_dir=Path(scratch), log_every_steps=1, checkpoint_seconds=1e9)
        train(method, batches, RunFolder(site.results_dir, cell), site, on_progress)
    return statistics.median(shares)


def _stepper(cell: Cell, site: Site, device: torch.device) -> Callable[[int], float]:
    (method, batches), runtime = _built(cell, device), Runtime.choose(site, device)
    runtime.apply()
    if runtime.micro_batch is None:
        budget = activation_budget_bytes(device)
        size = fitting_micro_batch(method, batches.at(0), runtime.autocast, budget)
        runtime = replace(runtime, micro_batch=size)
    if runtime.compile:
        method.compile_networks()
    optimisers = method.optimisers()

    def seconds(index: int) -> float:
        nonlocal runtime
        batch, step, started = batches.at(index), Step(index, cell.training.steps), _now(device)
        _, runtime = step_somehow(method, optimisers, batch, step, runtime)
        return _now(device) - started

    return seconds


def _built(cell: Cell, device: torch.device) -> tuple[DiffusionMethod, Batches]:
    size, side, rng = cell.dataset.hints["_size_"], cell.training.resolution, stream(0, "speed")
    shape = (size["channels"], side, side)
    images = torch.randint(256, (IMAGES, *shape), generator=rng, dtype=torch.uint8)
    kind = WeakLabels.clean if cell.annotation.name == "clean" else WeakLabels.noisy
    labels = kind(torch.arange(IMAGES) % size["classes"], size["classes"])
    method = build_method(cell, labels, shape).to(device).train()
    assert isinstance(method, DiffusionMethod)
    return method, build_batches(cell, images.to(device), labels, method)


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
