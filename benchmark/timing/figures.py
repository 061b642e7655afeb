"""The speed benchmark's figures, as JSON and as text."""

import logging
from dataclasses import replace
from typing import Any

import torch

from benchmark.planning.cell import Cell
from benchmark.planning.plan import SpeedPlan
from benchmark.planning.settings import Site
from benchmark.runs.folder import RunFolder
from benchmark.runs.locks import holding
from benchmark.terminal import print_columns
from benchmark.timing.steps import loop_overhead, step_costs
from benchmark.training.build import build_batches, build_data
from benchmark.training.loop import train
from benchmark.training.provenance import environment
from benchmark.training.run import prepare
from benchmark.training.runtime import Runtime, first_device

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
    images = torch.from_numpy(ready.data.train.images).to(device)
    batches = build_batches(cell, images, ready.labels, ready.method)
    with holding(folder.lock, cell.title):
        train(ready.method, batches, folder, site, lambda *_: None)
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
    hardware = (
        figures["hardware"]["gpu"] or f"{figures['hardware']['cpu']}, threads={figures['threads']}"
    )
    print(f"On {hardware}. Training is in {figures['precision']}.")
    steps = [
        [name, str(classes), f"{seconds:.3g}"]
        + [_times(figures[f"step_{x}_vs_edm{suffix}"][name]) for x in ("cost", "flop")]
        for classes, suffix in SUFFIXES.items()
        for name, seconds in figures.get(f"step_seconds{suffix}", {}).items()
    ]
    if steps:
        print(
            "\nA step of {batch_size} images, profile {profile}; medians of {rounds}:".format(
                **figures
            )
        )
        print_columns(["method", "classes", "seconds", "time / EDM's", "FLOPs / EDM's"], steps)
    if "loop_overhead" in figures:
        print(f"\nThe loop adds {figures['loop_overhead']:.1%} to such a step of EDM.")
    if "classifier" in figures:
        trained = f"{figures['classifier_steps']:,} steps of profile quick on Sym-40%"
        print(f"\nClassifying, after {trained}. FLOPs go with calls:")
        print_columns(
            ["checkpoint", "schedule", "accuracy", "calls an image", "fewer calls", "faster"],
            [
                [method, name, f"{accuracy:.2f}", f"{calls:.1f}", *map(_times, ratios)]
                for method, schedules in figures["classifier"].items()
                for name, (accuracy, calls, *ratios) in (
                    (k, x.values()) for k, x in schedules.items()
                )
            ],
        )


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
