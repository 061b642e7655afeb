"""Each classifier's views as a share of its training step, with a WRN-28-2 on 32x32 colour images.

Usage: python scripts/measure_views.py [DEVICE]. The views and batches are those of `paper`.
"""

import statistics
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import torch

from baselines.views import view
from benchmark.config.arguments import parse_arguments
from benchmark.config.cell import Cell
from benchmark.config.plan import plan_grid
from benchmark.training.build import build_batches, build_method
from benchmark.training.runtime import Runtime
from delta_core import Step, corruptions, train_step

CELLS = ["+grid=controls", "profile=paper", "datasets=[cifar10]"]
CORRUPTIONS = {
    "sym40": corruptions.symmetric,
    "random": corruptions.random_sets,
    "labels10": corruptions.few_labels,
}
REPEATS = 3


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def measure(cell: Cell, device: torch.device, runtime: Runtime) -> tuple[float, float]:
    """The median seconds of a step's views, and of the whole step. One step goes before."""
    images = torch.randint(256, (1000, 3, 32, 32), dtype=torch.uint8, device=device)
    labels = CORRUPTIONS[cell.annotation.name](torch.arange(1000) % 10, 10, 0)
    method = build_method(cell, labels, (3, 32, 32)).to(device)
    batches, optimisers = build_batches(cell, images, labels, method), method.optimisers()
    views: list[float] = []
    steps: list[float] = []

    def timed_view(name: str, batch: torch.Tensor, rng: torch.Generator) -> torch.Tensor:
        started, result = now(device), view(name, batch, rng)
        views[-1] += now(device) - started
        return result

    with patch("baselines.classifier.view", timed_view):
        for index in range(1 + REPEATS):
            views.append(0.0)
            batch, started = batches.at(index), now(device)
            train_step(method, optimisers, batch, Step(500 + index, 1000), runtime.autocast)
            steps.append(now(device) - started)
    return statistics.median(views[1:]), statistics.median(steps[1:])


def main() -> None:
    device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
    wanted = [f"annotations=[{','.join(CORRUPTIONS)}]"]
    wanted += ["method.network.depth=28", "method.network.widen=2"]
    plan = plan_grid(parse_arguments([*CELLS, *wanted], "sweep", None))
    runtime = replace(Runtime.choose(plan.site, device), threads=torch.get_num_threads())
    runtime.apply()
    for cell in plan.cells:
        views, step = measure(cell, device, runtime)
        print(
            f"{cell.method.name:14} {1e3 * views:6.1f} of {1e3 * step:5.0f} ms  {views / step:.1%}"
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
