"""The studies of Table 5 and Figure 1, which use one checkpoint as a classifier in many ways."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from benchmark.config import settings
from benchmark.errors import UserError
from delta_core import DiffusionMethod, Inference, Method
from delta_core.diffusion.classifier import classify, noised_to, own_stream
from delta_core.diffusion.schedules import classifier_sigmas, equal_tailed_interval
from delta_core.support.seeding import derive_seed

SIGMAS = torch.logspace(math.log10(0.002), math.log10(80), settings.SINGLE_LEVELS)
CURVES = list(product(settings.SCHEDULES, settings.INPUT_SIGMAS))
QUANTILES = 100  # A result keeps this many of each class's residuals.


def add_input_noise(images: Tensor, sigma: float, seed: int) -> Tensor:
    """Add noise of level `sigma`, which is independent of what the classifier will add."""
    if not sigma:
        return images
    seed = derive_seed(seed, "input noise")
    return noised_to(sigma, images, [own_stream(image, seed) for image in images.cpu()])


class Study:
    """`measure` gives a row an image, so that a study stops and resumes as any evaluation does."""

    def __init__(
        self, name: str, method: Method, inference: Inference, class_names: Sequence[str]
    ) -> None:
        if not (isinstance(method, DiffusionMethod) and method.can_predict):
            raise UserError(
                f"study {name} is of a diffusion classifier, and {type(method).__name__} has none"
            )
        self.name, self.method, self.inference = name, method, inference
        self.class_names, self._warm = class_names, False
        self.schedules = {
            "chen": replace(inference, schedule="uniform", noise_levels=settings.CHEN_LEVELS),
            "delta": inference,
            "adaptive": replace(
                inference, schedule="adaptive", noise_levels=settings.ADAPTIVE_LEVELS
            ),
        }

    def measure(self, images: Tensor, true: Tensor) -> Tensor:
        if self.name == "schedules":
            return self._timed_in_turn(images, true)
        right = [*self._by_count(images), *(self._at(images, one[None]) for one in SIGMAS)]
        columns = [(logits.argmax(dim=1).cpu() == true).float() for logits in right]
        return torch.stack([*columns, self._residual(images, true)], dim=1)

    def summarise(self, rows: Tensor, true: Tensor) -> tuple[dict[str, float], dict[str, Any]]:
        """Return the result's `metrics` and its `study`."""
        rows = rows.double()
        if self.name == "schedules":
            return self._table(rows)
        percent = 100 * rows[:, :-1].mean(dim=0)
        by_count = percent[: -settings.SINGLE_LEVELS].reshape(len(CURVES), -1).tolist()
        middles = (torch.arange(QUANTILES, dtype=torch.double) + 0.5) / QUANTILES
        return {}, {
            "level_counts": list(settings.LEVEL_COUNTS),
            "curves": [
                {"schedule": schedule, "input_sigma": sigma, "accuracy": accuracy}
                for (schedule, sigma), accuracy in zip(CURVES, by_count, strict=True)
            ],
            "single_sigmas": SIGMAS.tolist(),
            "single_accuracy": percent[-settings.SINGLE_LEVELS :].tolist(),
            "interval": equal_tailed_interval(self.inference.interval_length),
            "residual_classes": [self.class_names[y] for y in true.unique().tolist()],
            "residual_quantiles": [
                rows[true == y, -1].quantile(middles).round(decimals=6).tolist()
                for y in true.unique()
            ],
        }

    def _timed_in_turn(self, images: Tensor, true: Tensor) -> Tensor:
        """Return images x schedules x (right, calls, seconds). A busy spell slows them alike."""
        images = add_input_noise(images, self.inference.input_sigma, self.inference.seed)
        if not self._warm:  # The first call allocates memory and chooses kernels.
            self.method.predict(images, replace(self.inference, noise_levels=1)).cpu()
            self._warm = True
        measured, calls = [], []

        def count(_module: nn.Module, _inputs: object, output: Tensor) -> None:
            calls.append(len(output) if self.method.one_pass else output.shape[:2].numel())

        for how in self.schedules.values():
            calls.clear()
            with self.method.teacher.register_forward_hook(count):
                started = time.perf_counter()
                logits = self.method.predict(images, how).cpu()  # This waits for a GPU.
                seconds = time.perf_counter() - started
            right = (logits.argmax(dim=1) == true).double()
            right[~logits.isfinite().all(dim=1)] = math.nan
            spent = torch.tensor([sum(calls), seconds], dtype=torch.double) / len(images)
            measured.append(torch.cat([right[:, None], spent.expand(len(images), -1)], dim=1))
        return torch.stack(measured, dim=1)

    def _table(self, rows: Tensor) -> tuple[dict[str, float], dict[str, Any]]:
        metrics = {}
        for name, (right, calls, seconds) in zip(self.schedules, rows.sum(0).tolist(), strict=True):
            metrics[f"{name}.accuracy"] = 100 * right / len(rows)
            metrics[f"{name}.network_calls"] = round(calls / len(rows), 6)
            metrics[f"{name}.minutes"] = seconds / 60
        return metrics, {"levels": {k: how.noise_levels for k, how in self.schedules.items()}}

    def _by_count(self, images: Tensor) -> list[Tensor]:
        """Return the logits behind Figure 1(a)."""
        logits = []
        for schedule, sigma in CURVES:
            noised = add_input_noise(images, sigma, self.inference.seed)
            how = replace(self.inference, schedule=schedule, input_sigma=sigma)
            logits += [
                self.method.predict(noised, replace(how, noise_levels=n))
                for n in settings.LEVEL_COUNTS
            ]
        return logits

    def _at(self, images: Tensor, sigmas: Tensor) -> Tensor:
        """Return logits at any noise levels. Figure 1(b) uses one at a time."""
        m = self.method
        scale = m.settings.kappa, self.inference.seed, m.log_prior
        return classify(m.denoiser_for("classifying"), images, m.num_classes, sigmas, *scale)

    def _residual(self, images: Tensor, true: Tensor) -> Tensor:
        """Return Eq. 16's left side less its right at the true class, for Figure 1(c)."""
        how, kappa = self.inference, self.method.settings.kappa
        inside = self._at(images, classifier_sigmas(how.noise_levels, how.interval_length))
        at_ends = self._at(images, torch.tensor(equal_tailed_interval(how.interval_length)))
        return ((at_ends - inside) / kappa).cpu().gather(1, true[:, None])[:, 0]
