"""The sample sieve of CORES (Cheng et al., 2021), with which SBDC tells clean labels from wrong."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.classifier import Classifier, ClassifierSettings, store
from baselines.optimisation import ramp
from baselines.probabilities import normalised
from delta_core import Batch, Losses, Step, WeakLabels

LEAST_PROBABILITY = 1e-8  # Without a floor, the confidence term would fall without end.


@dataclass(frozen=True, kw_only=True)
class SieveSettings(ClassifierSettings):
    confidence_weight: float = 2.0
    warmup_share: float = 0.1
    ramp_share: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "confidence_weight")
        self.require_between(0, 1, "warmup_share", "ramp_share")


class Sieve(Classifier):
    takes = frozenset({"clean", "noisy"})
    Settings = SieveSettings
    settings: SieveSettings
    # A row holds the image's label if that was kept at its last visit, and else zeros.
    kept: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.register_buffer("kept", labels.mask.clone())

    def beta(self, step: Step) -> float:
        s, past = self.settings, step.progress - self.settings.warmup_share
        return s.confidence_weight * ramp(past, s.ramp_share) if past > 0 else 0.0

    def losses(self, batch: Batch, step: Step) -> Losses:
        each = class_losses(self.logits(self.weak(batch.images, step)))
        clean = passes(each.detach(), batch.labels) | (step.progress < self.settings.warmup_share)
        frequencies = normalised(self.kept.sum(dim=0).float())
        loss = (each * (batch.labels.uniform() - self.beta(step) * frequencies)).sum(dim=1)
        terms = {"classification": (clean * loss).sum() / clean.sum().clamp(min=1)}
        return Losses(terms, {"kept_share": clean.float().mean()}, {"clean": clean})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        store(self.kept, batch.indices, batch.labels.mask & losses.notes["clean"][:, None])

    def learning_rates(self, step: Step) -> list[float]:
        return [rate / (1 + self.beta(step)) for rate in super().learning_rates(step)]

    def is_clean(self, batch: Batch) -> Tensor:
        return passes(class_losses(self.predict(batch.images)), batch.labels)


def class_losses(logits: Tensor) -> Tensor:
    return -torch.log(logits.softmax(dim=1) + LEAST_PROBABILITY)


def passes(losses: Tensor, labels: WeakLabels) -> Tensor:
    """A label is clean if its loss is at most the mean over the classes, or if it is trusted."""
    return ((losses * labels.uniform()).sum(dim=1) <= losses.mean(dim=1)) | ~labels.doubtful
