"""The records of a run in training: log.jsonl, and the same figures for TensorBoard."""

import json
import math
import textwrap
import time
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from benchmark.runs import progress
from benchmark.support import ranks
from benchmark.support.files import errors_naming, write_atomically
from benchmark.training.runtime import Runtime
from delta_core import Batch, DivergedError, Inference, Losses, Method, to_uint8
from delta_core.data.spaces import is_latent
from delta_core.support.seeding import stream

# A grid is small, coarse and rare, so that it costs about a hundredth of the training or less.
GRID_ROWS, GRID_CLASSES = 3, 10
GRID_SAMPLER = Inference(sampler="ipndm", sampler_steps=8)
MOST_GRIDS, LEAST_IMAGES_A_GRID = 40, 25_600
# With fewer weights a grid takes a moment, so even the shortest run ends with one.
FEW_WEIGHTS = 5_000_000


class TrainingLog:
    """The leader writes a JSON object a line, with means over the steps since the line before."""

    def __init__(self, path: Path, resumed_step: int) -> None:
        """Drop a torn line, and those after `resumed_step`, whose steps are about to be redone."""
        if ranks.is_leader():
            kept = [line for line in progress.read_log(path) if line["step"] <= resumed_step]
            write_atomically(path, "".join(json.dumps(line) + "\n" for line in kept))
        self._path = path
        self._start_window()

    def add(self, losses: Losses, images: int) -> None:
        self._images += images
        values = {f"loss_{name}": term for name, term in losses.terms.items()}
        values["loss"] = torch.stack(list(losses.terms.values())).sum()
        for name, value in (values | losses.stats).items():
            self._values[name].append(value.detach())

    def check_finite(self, step: int) -> None:
        """Check the losses that were added since the last line. The newest is that of `step`."""
        losses = self._values.get("loss")
        if losses and not all(finite := torch.stack(losses).isfinite().tolist()):
            first = step - len(finite) + finite.index(False) + 1
            raise DivergedError(f"the loss is not finite at step {first}")

    def write(self, step: int, learning_rate: float) -> dict[str, float]:
        """Write a line, and return its figures."""
        self.check_finite(step)
        means = {name: torch.stack(x).float().mean().item() for name, x in self._values.items()}
        speed = self._images / (time.perf_counter() - self._started)
        figures = means | {"lr": learning_rate, "images_per_second": round(speed, 1)}
        if (device := self._values["loss"][0].device).type == "cuda":
            figures["gpu_peak_gb"] = round(torch.cuda.max_memory_allocated(device) / 1e9, 2)
        if ranks.is_leader():
            with errors_naming(self._path), self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **figures}) + "\n")
        self._start_window()
        return figures

    def _start_window(self) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)
        self._images, self._started = 0, time.perf_counter()


class Events:
    """Writes TensorBoard's files, and hides the steps of earlier files after `resumed_step`."""

    def __init__(self, folder: Path, resumed_step: int, about: str) -> None:
        from torch.utils.tensorboard import SummaryWriter  # Only training needs it.

        self._folder = folder
        with errors_naming(folder):
            self._writer = SummaryWriter(folder, purge_step=resumed_step + 1)
            # It is shown as Markdown, in which an indented line stays text.
            self._writer.add_text("settings", textwrap.indent(about, "    "), resumed_step + 1)

    def add_figures(self, step: int, figures: dict[str, float]) -> None:
        with errors_naming(self._folder):
            for name, value in figures.items():
                self._writer.add_scalar(name, value, step)
            self._writer.flush()

    def add_grid(self, step: int, grid: Tensor) -> None:
        with errors_naming(self._folder):
            self._writer.add_image("samples", grid, step)
            self._writer.flush()

    def close(self) -> None:
        with errors_naming(self._folder):
            self._writer.close()


def grid_is_due(method: Method, batch: Batch, done: int, total: int) -> bool:
    """Latents would show nothing, and a sampler of the method's own may take a thousand passes."""
    if is_latent(batch.images.shape) or not method.has_shared_sampler:
        return False
    every = max(math.ceil(LEAST_IMAGES_A_GRID / len(batch.images)), total // MOST_GRIDS)
    is_last = done == total and sum(x.numel() for x in method.parameters()) < FEW_WEIGHTS
    return done % every == 0 or is_last


@torch.no_grad()
def sample_grid(method: Method, batch: Batch, runtime: Runtime) -> Tensor:
    """Draw one uint8 picture with a column for each class, always from the same noise."""
    columns, device = min(batch.labels.num_classes, GRID_CLASSES), batch.images.device
    classes = torch.arange(columns, device=device).repeat(GRID_ROWS)
    noise = torch.randn(len(classes), *batch.images.shape[1:], generator=stream(0, "grid"))
    with runtime.uncompiled():
        samples = method.sample(classes, noise.to(device), GRID_SAMPLER)
    tiles = torch.nn.functional.pad(to_uint8(samples).cpu(), (1, 1, 1, 1), value=255)
    return tiles.unflatten(0, (GRID_ROWS, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
