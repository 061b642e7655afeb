"""Time DELTA-fast's step as the classes grow, and check that its shortlist still learns them.

  python scripts/measure_many_classes.py

The cell has the settings of profile latent. Its latents are made up: a cloud around a random centre
for each class, about as wide as DINOv2's classes are. Memory is the most that a step's tensors take
at once, with the weights and the optimiser. It needs a quiet machine.
"""

import time
from dataclasses import replace
from statistics import median

import torch
from torch.profiler import profile

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.support.terminal import print_columns
from benchmark.training.build import build_batches, build_method
from benchmark.training.runtime import keep_freed_memory
from delta_core import Inference, Step, WeakLabels, corruptions, train_step
from delta_core.methods.delta_fast import ManyClasses
from delta_core.support.seeding import stream

IMAGES, TESTED, SET_SIZE = 20_000, 200, 5


def measure(classes: int, kind: str) -> list[str]:
    typed = ["profile=latent", "dataset=cifar10", "annotation=sym40", "method=delta_fast"]
    cell, _ = plan_cell(parse_arguments(typed, "train", None))
    if classes > ManyClasses.above:
        arguments = cell.method.arguments | {"shortlist": ManyClasses.shortlist}
        cell = replace(cell, method=replace(cell.method, arguments=arguments))
    assert cell.training.space is not None
    shape, rng = cell.training.space.shape, stream(0, "clouds")
    true = torch.arange(IMAGES + TESTED) % classes
    centres, spread = (torch.randn(n, *shape, generator=rng) for n in (classes, len(true)))
    latents = 0.35 * (centres[true] + spread)
    labels = _labels(true[:IMAGES], classes, kind)
    method = build_method(cell, labels, shape).train()
    batches = build_batches(cell, latents[:IMAGES], labels, method)
    method.fit_inputs(batches.everything(), labels, 0)
    optimisers, steps, seconds = method.optimisers(), cell.training.steps, []
    for index in range(steps):
        started_at = time.perf_counter()
        train_step(method, optimisers, batches.at(index), Step(index, steps))
        seconds.append(time.perf_counter() - started_at)
    logits = method.eval().predict(latents[IMAGES:], Inference(noise_levels=4))
    accuracy = 100 * (logits.argmax(dim=1) == true[IMAGES:]).float().mean()

    held = [
        *method.state_dict().values(),
        *(x for s in optimisers[0].state.values() for x in s.values()),
    ]
    optimisers[0].zero_grad()
    with profile(profile_memory=True) as profiled:
        train_step(method.train(), optimisers, batches.at(0), Step(0, steps))
    events = sorted(profiled.profiler.kineto_results.events(), key=lambda x: x.start_ns())
    changes = torch.tensor([x.nbytes() for x in events if x.name() == "[memory]"])
    peak_bytes = sum(x.nbytes for x in held) + int(changes.cumsum(dim=0).max())
    figures = f"{1000 * median(seconds):.1f}", f"{peak_bytes / 1e6:.1f}", f"{accuracy:.1f}"
    return [kind, f"{classes:,}", *figures]


def _labels(true: torch.Tensor, classes: int, kind: str) -> WeakLabels:
    if kind == "Sym-40%":
        return corruptions.symmetric(true, classes, seed=0)
    others = torch.rand(len(true), classes, generator=stream(0, "sets")) < (SET_SIZE - 1) / classes
    return WeakLabels.candidates(others | WeakLabels.clean(true, classes).mask)


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    rows = [measure(n, kind) for kind in ("Sym-40%", f"Sets of {SET_SIZE}") for n in (10, 1000)]
    print_columns(["Labels", "Classes", "ms a step", "MB", "Accuracy"], rows)
