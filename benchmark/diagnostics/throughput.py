"""The speed of a training step and of the sampler: written plainly, run eagerly, and compiled."""

import gc
import logging
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
from delta_core import Batches, DiffusionMethod, Inference, Step, WeakLabels
from delta_core.support.seeding import stream

log = logging.getLogger(__name__)

IMAGES = 1000
VARIANTS = ("plain", "eager", "compiled")
ROUND_SECONDS = 0.5  # so that the host can run ahead of a GPU, as it does in training
MATRIX_SIDE = {"cpu": 1024, "cuda": 8192}


@dataclass(frozen=True)
class Throughput:
    precision: str
    micro_batch: int | None
    compiled: bool  # false if compiling failed
    warm_up_seconds: float
    step_seconds: float
    images_per_second: float
    tflops: float | None  # counted operations over measured time
    counted_activations_gb: float  # of one part of the batch, uncompiled
    peak_gb: float | None  # that torch has taken from a GPU


def measure_throughput(
    cells: Sequence[Cell], site: Site, device: torch.device, rounds: int
) -> dict[str, Any]:
    ours, found = Runtime.choose(site, device), {}
    runtimes = {
        "plain": replace(ours, precision="float32", compile=False),
        "eager": replace(ours, compile=False),
        "compiled": replace(ours, compile=True),
    }
    variants = VARIANTS if site.compile else VARIANTS[:2]  # compiling takes a CPU many minutes
    for cell in cells:
        found[cell.method.name] = {
            name: vars(_throughput(cell, name, runtimes[name], device, rounds)) for name in variants
        }
    sampler = {
        name: _sampler_passes_a_second(cells[0], name, device, rounds) for name in VARIANTS[:2]
    }
    peaks = {x.precision: _matmul_tflops(x.autocast, device, rounds) for x in runtimes.values()}
    return {"throughput": found, "sampler_passes_per_second": sampler, "matmul_tflops": peaks}


def _throughput(
    cell: Cell, variant: str, runtime: Runtime, device: torch.device, rounds: int
) -> Throughput:
    log.info("Timing %s, %s", cell.method.name, variant)
    torch.compiler.reset()  # the last variant's CUDA graphs hold on to their memory
    _release_memory()
    runtime.apply()
    method, batches = on_random_images(cell, device)
    optimisers, indices, size = method.optimisers(), count(), cell.training.batch_size
    if variant == "plain":
        make_plain(method)
        optimisers = plain_updates(method)
    runtime = with_micro_batch(runtime, method, batches)
    one, two = (activation_bytes(method, batches.at(0)[:n], runtime.autocast) for n in (1, 2))
    if runtime.compile:
        method.compile_networks()

    def step() -> None:
        nonlocal runtime
        at = Step(next(indices) % cell.training.steps, cell.training.steps)
        _, runtime = step_with_fallbacks(method, optimisers, batches.at(at.index), at, runtime)

    # The first step compiles and chooses kernels, and the second records the CUDA graphs.
    warm_up_seconds = _seconds(step, 2 if runtime.compile else 1, device)
    _release_memory()
    seconds, work = _median_seconds(step, device, rounds), count_work(cell)
    return Throughput(
        precision=runtime.precision,
        micro_batch=runtime.micro_batch,
        compiled=runtime.compile,
        warm_up_seconds=warm_up_seconds,
        step_seconds=seconds,
        images_per_second=size / seconds,
        tflops=work.step_flop / seconds / 1e12 if work else None,
        counted_activations_gb=(two - one) * min(runtime.micro_batch or size, size) / 1e9,
        peak_gb=torch.cuda.max_memory_reserved(device) / 1e9 if device.type == "cuda" else None,
    )


def _sampler_passes_a_second(cell: Cell, variant: str, device: torch.device, rounds: int) -> float:
    """Of one image through the network, in float32 and uncompiled as in every evaluation."""
    log.info("Timing the sampler, %s", variant)
    method, batches = on_random_images(cell, device)
    if variant == "plain":
        make_plain(method)
    batch, how = batches.at(0), Inference(sampler_steps=2)
    draw = partial(method.eval().sample, torch.zeros_like(batch.indices), batch.images, how)
    _seconds(draw, 1, device)
    return len(batch.images) * (2 * how.sampler_steps - 1) / _median_seconds(draw, device, rounds)


def _release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _matmul_tflops(dtype: torch.dtype | None, device: torch.device, rounds: int) -> float:
    """On random numbers, since a GPU multiplies zeros faster."""
    side = MATRIX_SIDE[device.type]
    matrix = torch.randn(side, side, dtype=dtype, device=device)
    _seconds(lambda: matrix @ matrix, 1, device)
    return 2 * side**3 / _median_seconds(lambda: matrix @ matrix, device, rounds) / 1e12


def _median_seconds(call: Callable[[], object], device: torch.device, rounds: int) -> float:
    calls = math.ceil(ROUND_SECONDS / (first := _seconds(call, 1, device)))
    timed = [first] if calls == 1 else []  # a long call is a round already
    timed += [_seconds(call, calls, device) / calls for _ in range(rounds - len(timed))]
    return statistics.median(timed)


def _seconds(call: Callable[[], object], times: int, device: torch.device) -> float:
    started = now(device)
    for _ in range(times):
        call()
    return now(device) - started


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def on_random_images(cell: Cell, device: torch.device) -> tuple[DiffusionMethod, Batches]:
    size, side, rng = cell.dataset.hints["_size_"], cell.training.resolution, stream(0, "speed")
    shape = (size["channels"], side, side)
    images = torch.randint(256, (IMAGES, *shape), generator=rng, dtype=torch.uint8)
    kind = WeakLabels.clean if cell.annotation.name == "clean" else WeakLabels.noisy
    labels = kind(torch.arange(IMAGES) % size["classes"], size["classes"])
    method = build_method(cell, labels, shape).to(device).train()
    assert isinstance(method, DiffusionMethod)
    return method, build_batches(cell, images.to(device), labels, method)


def show_throughput(figures: dict[str, Any]) -> None:
    peaks, lines = figures["matmul_tflops"], []
    for method, variants in figures["throughput"].items():
        plain = Throughput(**variants["plain"])
        for name, values in variants.items():
            x = Throughput(**values)
            failed = name == "compiled" and not x.compiled
            lines.append(
                [
                    *(method, f"{name} (failed)" if failed else name, x.precision),
                    f"{x.images_per_second:.4g}",
                    f"{plain.step_seconds / x.step_seconds:.2f}x",
                    "-" if x.tflops is None else f"{x.tflops / peaks[x.precision]:.0%}",
                    f"{x.counted_activations_gb:.1f}",
                    "-" if x.peak_gb is None else f"{x.peak_gb:.1f}",
                ]
            )
    said = " and ".join(f"{tflops:.3g} TFLOP/s in {name}" for name, tflops in peaks.items())
    print(f"\nSteps of {figures['batch_size']} images. The peak is a matrix product's: {said}.")
    speeds = ["images/s", "speed-up", "of peak"]
    print_columns(["method", "step", "precision", *speeds, "counted GB", "peak GB"], lines)
    plainly, eagerly = figures["sampler_passes_per_second"].values()
    print(
        f"The sampler makes {eagerly:.4g} passes/s, {eagerly / plainly:.2f}x the plain network's."
    )
