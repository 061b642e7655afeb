"""Dash (Xu et al., 2021): use the images whose loss is under a threshold that keeps falling.

The first threshold is the training loss on the labelled images. The USB benchmark's code takes it
from the test set.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from baselines.optimisation import lr_scale
from baselines.semi.averaged import SemiSettings, SemiSupervised
from delta_core import Batch, Losses, Step, WeakLabels

MEASURED_SHARE = 0.1  # The loss is measured over this last share of the warm-up.


@dataclass(frozen=True, kw_only=True)
class DashSettings(SemiSettings):
    warmup_share: float = 0.00195
    stage_share: float = 0.009765625  # That is 10/1024.
    gamma: float = 1.27
    least_threshold: float = 0.05
    temperature: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("warmup_share", "stage_share", "temperature")
        self.require_between(0, 1, "warmup_share", "stage_share")
        self.require_between(1, math.inf, "gamma")
        self.require_between(0, math.inf, "least_threshold")


class Dash(SemiSupervised):
    Settings = DashSettings
    settings: DashSettings
    first_threshold: Tensor  # This is rho0, the labelled training loss as the warm-up ends.

    def set_up(self, labels: WeakLabels) -> None:
        super().set_up(labels)
        self.register_buffer("first_threshold", torch.zeros(()))

    def threshold(self, step: Step) -> Tensor:
        s = self.settings
        stage = math.floor(self._progress(step) / s.stage_share)
        return (1.0001 * s.gamma**-stage * self.first_threshold).clamp(min=s.least_threshold)

    def losses(self, batch: Batch, step: Step) -> Losses:
        if step.index < self._warmup_steps(step):
            few, _ = self.parts(batch)
            logits = self.logits(self.weak(few.images, step))
            return Losses({"labelled": functional.cross_entropy(logits, few.labels.uniform())})

        s, threshold = self.settings, self.threshold(step)
        labelled, weak, strong = self.three_logits(batch, step)
        hard = torch.zeros_like(weak).scatter(1, weak.argmax(dim=1, keepdim=True), 1)
        targets = torch.where(
            threshold > s.least_threshold, (weak / s.temperature).softmax(1), hard
        )
        used = (functional.cross_entropy(weak, targets, reduction="none") <= threshold).float()
        terms = self.shared_terms(batch, labelled, strong, targets, used)
        return Losses(terms, {"used_share": used.mean(), "threshold": threshold})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        end = self._warmup_steps(step)
        measured_steps = math.ceil(MEASURED_SHARE * end)
        if end - measured_steps <= step.index < end:
            self.first_threshold += losses.terms["labelled"] / measured_steps

    def learning_rates(self, step: Step) -> list[float]:
        return [self.settings.lr * lr_scale(self.settings, self._progress(step))]

    def _warmup_steps(self, step: Step) -> int:
        return math.ceil(self.settings.warmup_share * step.total)

    def _progress(self, step: Step) -> float:
        """The schedules start when the warm-up ends."""
        start = self._warmup_steps(step)
        return max(0, step.index - start) / max(1, step.total - start)
