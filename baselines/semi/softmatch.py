"""SoftMatch (Chen et al., 2023): no threshold, but a Gaussian weight below the mean confidence."""

from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.optimisation import momentum_within_run
from baselines.semi.alignment import aligned
from baselines.semi.averaged import SemiSettings, SemiSupervised
from delta_core import Batch, Losses, Step, WeakLabels


@dataclass(frozen=True, kw_only=True)
class SoftMatchSettings(SemiSettings):
    statistics_momentum: float = 0.999
    n_sigma: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "statistics_momentum")
        self.require_positive("n_sigma")


def gaussian_weights(confidence: Tensor, mean: Tensor, variance: Tensor, n_sigma: float) -> Tensor:
    shortfall = (confidence - mean).clamp(max=0)
    return (-((n_sigma * shortfall) ** 2) / (2 * variance.clamp(min=1e-12))).exp()


class SoftMatch(SemiSupervised):
    Settings = SoftMatchSettings
    settings: SoftMatchSettings
    mean_prediction: Tensor
    mean: Tensor  # This and the variance describe the aligned confidence, over all classes.
    variance: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        super().set_up(labels)
        self.register_buffer("mean_prediction", torch.zeros(self.num_classes))
        self.register_buffer("mean", torch.tensor(1 / self.num_classes))
        self.register_buffer("variance", torch.ones(()))

    def losses(self, batch: Batch, step: Step) -> Losses:
        labelled, weak, strong = self.three_logits(batch, step)
        p = weak.softmax(dim=1)
        rate = 1 - momentum_within_run(self.settings.statistics_momentum, step)
        mean_prediction = self.mean_prediction.lerp(p.mean(dim=0), rate if step.index else 1.0)
        confidence = aligned(p, mean_prediction).amax(dim=1)
        mean = self.mean.lerp(confidence.mean(), rate)
        variance = self.variance.lerp(confidence.var(correction=int(len(p) > 1)), rate)
        weights = gaussian_weights(confidence, mean, variance, self.settings.n_sigma)
        # Alignment sets only the weight. The class is the unaligned prediction's.
        terms = self.shared_terms(batch, labelled, strong, p.argmax(dim=1), weights)
        notes = {"mean_prediction": mean_prediction, "mean": mean, "variance": variance}
        return Losses(terms, {"used_share": weights.mean()}, notes)

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        for name, value in losses.notes.items():
            self.get_buffer(name).copy_(value)
