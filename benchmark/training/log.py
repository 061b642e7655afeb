"""The training log: a JSON object a line, with means over the steps since the line before."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from benchmark.files import naming, write_atomically
from delta_core import DivergedError, Losses


class TrainingLog:
    def __init__(self, path: Path, resumed_step: int) -> None:
        """Drops a torn line, and those after `resumed_step`, whose steps are about to be redone."""
        kept = []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with suppress(ValueError, KeyError, TypeError):
                if json.loads(line)["step"] <= resumed_step:
                    kept.append(line + b"\n")
        write_atomically(path, b"".join(kept))
        self._path = path
        self._start_window()

    def add(self, losses: Losses, images: int) -> None:
        self._images += images
        values = {f"loss_{name}": term for name, term in losses.terms.items()}
        values["loss"] = torch.stack(list(losses.terms.values())).sum()
        for name, value in (values | losses.stats).items():
            self._values[name].append(value.detach())

    def check_finite(self, step: int) -> None:
        """The losses that were added since the last line, of which the newest is `step`'s."""
        losses = self._values.get("loss")
        if losses and not all(finite := torch.stack(losses).isfinite().tolist()):
            first = step - len(finite) + finite.index(False) + 1
            raise DivergedError(f"the loss is not finite at step {first}")

    def write(self, step: int, learning_rate: float) -> None:
        self.check_finite(step)
        means = {
            name: torch.stack(seen).float().mean().item() for name, seen in self._values.items()
        }
        speed = self._images / (time.perf_counter() - self._started)
        line = {"step": step, **means, "lr": learning_rate, "images_per_second": round(speed, 1)}
        if (device := self._values["loss"][0].device).type == "cuda":
            line["gpu_peak_gb"] = round(torch.cuda.max_memory_allocated(device) / 1e9, 2)
        with naming(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        self._start_window()

    def _start_window(self) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)
        self._images, self._started = 0, time.perf_counter()
