"""The speed benchmark: timing training steps, the loop and the classifier."""

import logging
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmark.config.cell import Cell
from benchmark.config.cost import count_work
from benchmark.config.plan import SpeedPlan
from benchmark.config.site import Site
from benchmark.datasets.loading import build_data
from benchmark.diagnostics.throughput import measure_throughput, on_random_images, show_throughput
from benchmark.diagnostics.throughput import now as _now
from benchmark.launch.preflight import prepare
from benchmark.launch.run_cell import train_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.lease import leased
from benchmark.support.terminal import print_columns
from benchmark.training.build import build_batches
from benchmark.training.runtime import (
    Runtime,
    environment,
    feature_cache,
    first_device,
    step_with_fallbacks,
    with_micro_batch,
)
from delta_core import Step

log = logging.getLogger(__name__)

CPU_BATCH = 4  # the paper's 64 would take a CPU ten minutes for each of DELTA's steps
SUFFIXES = {10: "", 100: "_100_classes"}


def measure(plan: SpeedPlan) -> dict[str, Any]:
    site, device = plan.site, first_device(plan.site.device)
    stepped = plan.stepped
    if device.type == "cpu" and not plan.batch_was_typed:
        stepped = {classes: list(map(_for_a_cpu, cells)) for classes, cells in stepped.items()}
    first, runtime = stepped[10][0], Runtime.choose(site, device)
    figures: dict[str, Any] = {
        "profile": first.profile,
        "batch_size": first.training.batch_size,
        "rounds": plan.rounds,
        "precision": runtime.precision,
        "threads": runtime.threads,
        **environment(device),
    }
    for classes, cells in stepped.items() if "steps" in plan.parts else ():
        costs = step_costs(cells, site, device, plan.rounds)
        named = {cell.method.name: cost for cell, cost in zip(cells, costs, strict=True)}
        suffix = SUFFIXES[classes]
        figures[f"step_seconds{suffix}"] = {name: x.seconds for name, x in named.items()}
        figures[f"step_cost_vs_edm{suffix}"] = {name: x.vs_first for name, x in named.items()}
        figures[f"step_flop_vs_edm{suffix}"] = {name: x.flop_vs_first for name, x in named.items()}
    if "throughput" in plan.parts:
        figures |= measure_throughput(stepped[10], site, device, plan.rounds)
    if "loop" in plan.parts:
        log.info("Timing the loop")
        figures["loop_overhead"] = loop_overhead(first, site, device, plan.rounds)
    if "classifier" in plan.parts:
        figures["classifier_steps"] = plan.classifying[0].training.steps
        figures["classifier"] = {
            x.method.name: _schedules(x, site, device) for x in plan.classifying
        }
    return figures


def _for_a_cpu(cell: Cell) -> Cell:
    if cell.profile == "quick":
        return cell
    return replace(cell, training=replace(cell.training, batch_size=CPU_BATCH))


def _schedules(cell: Cell, site: Site, device: torch.device) -> dict[str, dict[str, float]]:
    """Table 5's study, timed anew. The cache keeps its checkpoint, and results_dir gets nothing."""
    log.info("Timing the classifier of %s, which is trained first unless it has been", cell.title)
    site = replace(site, results_dir=site.cache_dir / "speed")
    folder = RunFolder(site.results_dir, cell)
    ready = prepare(cell, site, build_data(cell, site.data_dir, site), device)
    images = ready.space.inputs(ready.data.train, feature_cache(site, device)).to(device)
    batches = build_batches(cell, images, ready.labels, ready.method)
    with leased(folder.lock, cell.title):
        train_cell(ready.method, batches, folder, site, lambda *_: None)
    scores = ready.evaluator.score(lambda *_: None)
    measured = scores.metrics
    return {
        name: {
            "accuracy": measured[f"{name}.accuracy"],
            "calls_an_image": measured[f"{name}.network_calls"],
            "fewer_calls_than_chen": measured["chen.network_calls"]
            / measured[f"{name}.network_calls"],
            "faster_than_chen": measured["chen.minutes"] / measured[f"{name}.minutes"],
        }
        for name in scores.study["levels"]
    }


def show(figures: dict[str, Any]) -> None:
    gpu, cpu = figures["hardware"]["gpu"], figures["hardware"]["cpu"]
    hardware = gpu or f"{cpu}, threads={figures['threads']}"
    print(f"On {hardware}. Training is in {figures['precision']}.")
    steps = [
        [name, str(classes), f"{seconds:.3g}"]
        + [_times(figures[f"step_{x}_vs_edm{suffix}"][name]) for x in ("cost", "flop")]
        for classes, suffix in SUFFIXES.items()
        for name, seconds in figures.get(f"step_seconds{suffix}", {}).items()
    ]
    if steps:
        heading = "\nA step of {batch_size} images, profile {profile}; medians of {rounds}:"
        print(heading.format(**figures))
        print_columns(["method", "classes", "seconds", "time / EDM's", "FLOPs / EDM's"], steps)
    if "throughput" in figures:
        show_throughput(figures)
    if "loop_overhead" in figures:
        print(f"\nThe loop adds {figures['loop_overhead']:.1%} to such a step of EDM.")
    if "classifier" in figures:
        trained = f"{figures['classifier_steps']:,} steps of profile quick on Sym-40%"
        print(f"\nClassifying, after {trained}. FLOPs go with calls:")
        lines = []
        for method, schedules in figures["classifier"].items():
            for name, measured in schedules.items():
                accuracy, calls, *ratios = measured.values()
                lines.append(
                    [method, name, f"{accuracy:.2f}", f"{calls:.1f}", *map(_times, ratios)]
                )
        headings = ["checkpoint", "schedule", "accuracy", "calls an image", "fewer calls", "faster"]
        print_columns(headings, lines)


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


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
        names = ", ".join(cell.method.name for cell in cells)
        log.info("Timing %s: round %d of %d", names, index, rounds)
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
    method, batches = on_random_images(cell, device)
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
        train_cell(method, batches, RunFolder(site.results_dir, cell), site, on_progress)
    return statistics.median(shares)


def _stepper(cell: Cell, site: Site, device: torch.device) -> Callable[[int], float]:
    (method, batches), runtime = on_random_images(cell, device), Runtime.choose(site, device)
    runtime.apply()
    runtime = with_micro_batch(runtime, method, batches)
    if runtime.compile:
        method.compile_networks()
    optimisers = method.optimisers()

    def seconds(index: int) -> float:
        nonlocal runtime
        batch, step, started = batches.at(index), Step(index, cell.training.steps), _now(device)
        _, runtime = step_with_fallbacks(method, optimisers, batch, step, runtime)
        return _now(device) - started

    return seconds
