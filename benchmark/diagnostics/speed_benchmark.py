"""The speed benchmark: timing training steps, the loop and the classifier."""

import logging
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import truediv
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmark.config.cell import Cell
from benchmark.config.cost import count_work
from benchmark.config.site import Site
from benchmark.config.speed_plans import SpeedPlan
from benchmark.diagnostics import throughput
from benchmark.launch.run_cell import run_cell, train_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.records import read_result
from benchmark.support.terminal import print_columns
from benchmark.training.runtime import Runtime, environment, first_device

log = logging.getLogger(__name__)

CPU_BATCH = 4  # At the paper's 64, each of DELTA's steps would take a CPU ten minutes.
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
        costs = _step_costs(cells, runtime, device, plan.rounds)
        figures |= {key + SUFFIXES[classes]: by_method for key, by_method in costs.items()}
    if "throughput" in plan.parts:
        figures |= throughput.measure_throughput(stepped[10], site, device, plan.rounds)
    if "loop" in plan.parts:
        log.info("Timing the loop")
        figures["loop_overhead"] = _loop_overhead(first, site, device, plan.rounds)
    if "classifier" in plan.parts:
        figures["classifier_steps"] = plan.classifying[0].training.steps
        figures["classifier"] = {x.method.name: _schedules(x, site) for x in plan.classifying}
    return figures


def _for_a_cpu(cell: Cell) -> Cell:
    if cell.profile == "quick":
        return cell
    return replace(cell, training=replace(cell.training, batch_size=CPU_BATCH))


def _schedules(cell: Cell, site: Site) -> dict[str, dict[str, float]]:
    """Time Table 5's study anew. The cache keeps its checkpoint, and results_dir gets nothing."""
    log.info("Timing the classifier of %s, which is trained first unless it has been", cell.title)
    site = replace(site, results_dir=site.cache_dir / "speed", world_size=1)
    if earlier := RunFolder(site.results_dir, cell).result():
        earlier.unlink()
    result = read_result(run_cell(cell, site))
    measured = result["metrics"]
    return {
        name: {
            "accuracy": measured[f"{name}.accuracy"],
            "calls_an_image": measured[f"{name}.network_calls"],
            "fewer_calls_than_chen": measured["chen.network_calls"]
            / measured[f"{name}.network_calls"],
            "faster_than_chen": measured["chen.minutes"] / measured[f"{name}.minutes"],
        }
        for name in result["study"]["levels"]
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
        throughput.show_throughput(figures)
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


def _step_costs(
    cells: Sequence[Cell], runtime: Runtime, device: torch.device, rounds: int
) -> dict[str, dict[str, float | None]]:
    """The methods take turns, so that a busy machine slows them alike."""
    steppers = {cell.method.name: throughput.Stepper(cell, runtime, device) for cell in cells}
    timed: dict[str, list[float]] = {name: [] for name in steppers}
    for index in range(rounds + 1):
        log.info("Timing %s: round %d of %d", ", ".join(steppers), index, rounds)
        for name, stepper in steppers.items():
            step = partial(stepper.take, index, stepper.batches.at(index))
            seconds = throughput.seconds_of(step, device)
            if index:  # Round 0 allocates memory and chooses kernels.
                timed[name].append(seconds)
    works = {cell.method.name: count_work(cell) for cell in cells}
    edm_seconds, edm = timed["edm"], works["edm"]
    return {
        "step_seconds": {name: statistics.median(x) for name, x in timed.items()},
        "step_cost_vs_edm": {
            name: statistics.median(map(truediv, x, edm_seconds)) for name, x in timed.items()
        },
        "step_flop_vs_edm": {
            name: x.step_flop / edm.step_flop if x and edm else None for name, x in works.items()
        },
    }


class _EnoughError(Exception):
    """Ends the loop before its last step, which would write a checkpoint."""


def _loop_overhead(cell: Cell, site: Site, device: torch.device, rounds: int) -> float:
    """Divide the real loop's time outside the two passes and the optimiser by its time in them.

    Outside are the batch, the noise, the EMA and the log, which here gets a line at every step.
    """
    cell = replace(cell, training=replace(cell.training, steps=rounds + 2))
    method, batches = throughput.on_random_images(cell, device)
    now = partial(throughput.now, device)
    starts: list[float] = []
    ends: list[float] = []
    shares, last = [], 0.0

    def on_progress(_stage: str, done: int, total: int) -> None:
        nonlocal last
        if done > 1:
            inside = ends[-1] - starts[0]
            shares.append((now() - last) / inside - 1)
        if done == total - 1:
            raise _EnoughError
        starts.clear()
        last = now()

    with (
        tempfile.TemporaryDirectory() as scratch,
        method.denoiser.register_forward_pre_hook(lambda *_: starts.append(now())),
        register_optimizer_step_post_hook(lambda *_: ends.append(now())),
        suppress(_EnoughError),
    ):
        site = replace(site, results_dir=Path(scratch), log_every_steps=1, checkpoint_seconds=1e9)
        train_cell(method, batches, RunFolder(site.results_dir, cell), site, on_progress)
    return statistics.median(shares)
