"""Timing training steps and the sampler: written plainly, run eagerly, and compiled."""

import gc
import logging
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch

from benchmark.config.cell import Cell
from benchmark.config.cost import count_work
from benchmark.config.site import Site
from benchmark.diagnostics.plain_network import make_plain, plain_updates
from benchmark.support.terminal import print_columns
from benchmark.training.build import build_batches, build_method
from benchmark.training.runtime import (
    Runtime,
    activation_bytes,
    step_with_fallbacks,
    with_micro_batch,
)
from delta_core import Batch, Batches, DiffusionMethod, Inference, Step, WeakLabels
from delta_core.support.seeding import stream

log = logging.getLogger(__name__)

IMAGES = 1000
ROUND_SECONDS = 0.5  # This lets the host run ahead of a GPU, as it does in training.
MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}


class Stepper:
    """Takes a cell's training steps on random images, with the fallbacks of the real loop."""

    def __init__(self, cell: Cell, runtime: Runtime, device: torch.device, plain: bool = False):
        runtime.apply()
        method, self.batches = on_random_images(cell, device, plain)
        self.runtime = with_micro_batch(runtime, method, self.batches)
        self.method, self._steps = method, cell.training.steps
        self._optimisers = plain_updates(method) if plain else method.optimisers()

    def take(self, index: int, batch: Batch) -> None:
        if index == 0 and self.runtime.compile:
            self.method.compile_networks()
        step = Step(index % self._steps, self._steps)
        _, self.runtime = step_with_fallbacks(
            self.method, self._optimisers, batch, step, self.runtime
        )


def measure_throughput(
    cells: Sequence[Cell], site: Site, device: torch.device, rounds: int
) -> dict[str, Any]:
    runtimes = variants(Runtime.choose(site, device))
    steps = {
        cell.method.name: {
            name: step_figures(cell, name, runtime, device, rounds)
            for name, runtime in runtimes.items()
        }
        for cell in cells
    }
    return {
        "throughput": steps,
        "sampler_passes_per_second": sampler_speeds(cells[0], device, rounds),
        "matmul_tflops": peaks(list(runtimes.values()), device, rounds),
    }


def variants(ours: Runtime) -> dict[str, Runtime]:
    eager = replace(ours, compile=False)
    runtimes = {"plain": replace(eager, precision="float32"), "eager": eager}
    return runtimes | ({"compiled": ours} if ours.compile else {})


def sampler_speeds(cell: Cell, device: torch.device, rounds: int) -> dict[str, float]:
    return {x: _sampler_passes_a_second(cell, x, device, rounds) for x in ("plain", "eager")}


def peaks(runtimes: Sequence[Runtime], device: torch.device, rounds: int) -> dict[str, float]:
    types = {runtime.precision: runtime.autocast for runtime in runtimes}
    return {name: _matmul_tflops(dtype, device, rounds) for name, dtype in types.items()}


def step_figures(
    cell: Cell, variant: str, runtime: Runtime, device: torch.device, rounds: int
) -> dict[str, Any]:
    log.info("Timing %s, %s", cell.method.name, variant)
    torch.compiler.reset()  # The last variant's CUDA graphs hold on to their memory.
    _release_memory()
    stepper, indices = Stepper(cell, runtime, device, variant == "plain"), count()
    first, size = stepper.batches.at(0), cell.training.batch_size
    one, two = (activation_bytes(stepper.method, first[:n], runtime.autocast) for n in (1, 2))

    def step() -> None:
        stepper.take(index := next(indices), stepper.batches.at(index))

    # The first step compiles and chooses kernels, and the second records the CUDA graphs.
    warm_up_seconds = seconds_of(step, device, times=2 if runtime.compile else 1)
    _release_memory()
    seconds, work = _median_seconds(step, device, rounds), count_work(cell)
    part_size = min(stepper.runtime.micro_batch or size, size)
    return {
        "precision": runtime.precision,
        "micro_batch": stepper.runtime.micro_batch,
        "compiled": stepper.runtime.compile,  # It is false if compiling failed.
        "warm_up_seconds": warm_up_seconds,
        "step_seconds": seconds,
        "images_per_second": size / seconds,
        "tflops": work.step_flop / seconds / 1e12 if work else None,
        "counted_activations_gb": (two - one) * part_size / 1e9,
        "peak_gb": torch.cuda.max_memory_reserved(device) / 1e9 if device.type == "cuda" else None,
    }


def _sampler_passes_a_second(cell: Cell, variant: str, device: torch.device, rounds: int) -> float:
    """A pass takes one image through the network, in float32 and uncompiled as in an evaluation."""
    log.info("Timing the sampler, %s", variant)
    method, batches = on_random_images(cell, device, variant == "plain")
    batch, how = batches.at(0), Inference(sampler_steps=2)
    draw = partial(method.eval().sample, torch.zeros_like(batch.indices), batch.images, how)
    draw()
    return len(batch.images) * (2 * how.sampler_steps - 1) / _median_seconds(draw, device, rounds)


def _release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _matmul_tflops(dtype: torch.dtype | None, device: torch.device, rounds: int) -> float:
    """Multiply random numbers, since a GPU multiplies zeros faster."""
    side = MATRIX_SIDE[device.type]
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    matrix.matmul(matrix)
    return 2 * side**3 / _median_seconds(lambda: matrix @ matrix, device, rounds) / 1e12


def _median_seconds(call: Callable[[], object], device: torch.device, rounds: int) -> float:
    calls = math.ceil(ROUND_SECONDS / (first := seconds_of(call, device)))
    timed = [first] if calls == 1 else []  # A long call is a round already.
    timed += [seconds_of(call, device, calls) / calls for _ in range(rounds - len(timed))]
    return statistics.median(timed)


def seconds_of(call: Callable[[], object], device: torch.device, times: int = 1) -> float:
    started = now(device)
    for _ in range(times):
        call()
    return now(device) - started


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def on_random_images(
    cell: Cell, device: torch.device, plain: bool = False
) -> tuple[DiffusionMethod, Batches]:
    size, side, rng = cell.dataset.hints["_size_"], cell.training.resolution, stream(0, "speed")
    shape = (size["channels"], side, side)
    images = torch.randint(256, (IMAGES, *shape), generator=rng, dtype=torch.uint8)
    kind = WeakLabels.clean if cell.annotation.name == "clean" else WeakLabels.noisy
    labels = kind(torch.arange(IMAGES) % size["classes"], size["classes"])
    method = build_method(cell, labels, shape).to(device).train()
    assert isinstance(method, DiffusionMethod)
    if plain:
        make_plain(method)
    return method, build_batches(cell, images.to(device), labels, method)


def show_throughput(figures: dict[str, Any]) -> None:
    peak_tflops, lines = figures["matmul_tflops"], []
    for method, timed in figures["throughput"].items():
        plain = timed.get("plain")
        for name, x in timed.items():
            peak = peak_tflops[x["precision"]]
            failed = name == "compiled" and not x["compiled"]
            lines.append(
                [
                    *(method, f"{name} (failed)" if failed else name, x["precision"]),
                    f"{x['images_per_second']:.4g}",
                    f"{plain['step_seconds'] / x['step_seconds']:.2f}x" if plain else "-",
                    "-" if x["tflops"] is None else f"{x['tflops'] / peak:.0%}",
                    f"{x['counted_activations_gb']:.1f}",
                    "-" if x["peak_gb"] is None else f"{x['peak_gb']:.1f}",
                ]
            )
    said = " and ".join(f"{tflops:.3g} TFLOP/s in {name}" for name, tflops in peak_tflops.items())
    print(f"\nSteps of {figures['batch_size']} images. The peak is a matrix product's: {said}.")
    speeds = ["images/s", "speed-up", "of peak"]
    print_columns(["method", "step", "precision", *speeds, "counted GB", "peak GB"], lines)
    plainly, eagerly = figures["sampler_passes_per_second"].values()
    print(
        f"The sampler makes {eagerly:.4g} passes/s, {eagerly / plainly:.2f}x the plain network's."
    )
