"""Early-learning regularisation (Liu et al., 2020): stay near one's own earlier predictions."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings, store
from baselines.probabilities import normalised
from delta_core import Batch, Losses, Step, WeakLabels


@dataclass(frozen=True, kw_only=True)
class ELRSettings(ClassifierSettings):
    target_momentum: float = 0.7  # This is the source's beta.
    strength: float = 3.0  # This is its lambda.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "target_momentum")
        self.require_between(0, math.inf, "strength")


class ELR(Classifier):
    takes = frozenset({"clean", "noisy"})
    Settings = ELRSettings
    settings: ELRSettings
    targets: Tensor

    def set_up(self, labels: WeakLabels) -> None:
        # From zero and never normalised, so that the regulariser sets in gradually.
        self.register_buffer("targets", torch.zeros(labels.mask.shape))

    def losses(self, batch: Batch, step: Step) -> Losses:
        s, logits = self.settings, self.logits(self.weak(batch.images, step))
        p = logits.softmax(dim=1).clamp(1e-4, 1 - 1e-4)
        targets = self.targets[batch.indices].lerp(normalised(p.detach()), 1 - s.target_momentum)
        terms = {
            "classification": functional.cross_entropy(logits, batch.labels.uniform()),
            "early_learning": s.strength * (1 - (targets * p).sum(dim=1)).log().mean(),
        }
        return Losses(terms, notes={"targets": targets})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        store(self.targets, batch.indices, losses.notes["targets"])
