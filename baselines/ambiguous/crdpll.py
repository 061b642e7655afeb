"""CRDPLL (Wu et al., 2022): push the non-candidates down, and make three views agree."""

from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.classifier import Classifier, TwoViewSettings, store
from baselines.optimisation import ramp
from baselines.probabilities import kl_divergence, log_complement, softmax_within
from delta_core import Batch, Losses, Step, WeakLabels


@dataclass(frozen=True, kw_only=True)
class CRDPLLSettings(TwoViewSettings):
    strong_view: str = "autoaugment"
    ramp_share: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "ramp_share")


class CRDPLL(Classifier):
    takes = frozenset({"clean", "ambiguous"})
    Settings = CRDPLLSettings
    settings: CRDPLLSettings
    weights: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        self.register_buffer("weights", labels.uniform())

    def losses(self, batch: Batch, step: Step) -> Losses:
        mask = batch.labels.mask
        views = [self.weak(batch.images, step), *self.strong(batch.images, step, 2).chunk(2)]
        logits = torch.stack([self.logits(view) for view in views])
        log_p = logits.log_softmax(dim=2)
        consistency = kl_divergence(self.weights[batch.indices], log_p).sum(dim=0).mean()
        terms = {
            "non_candidates": -(log_complement(logits[0]) * ~mask).sum(dim=1).mean(),
            "consistency": ramp(step.progress, self.settings.ramp_share) * consistency,
        }
        geometric_mean = softmax_within(log_p.detach().mean(dim=0), mask)
        return Losses(terms, notes={"weights": geometric_mean})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        store(self.weights, batch.indices, losses.notes["weights"])
