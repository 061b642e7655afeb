"""Mixup (Zhang et al., 2018): train on blends of two images and of their labels."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings
from delta_core import Batch, Losses, Step
from delta_core.support.devices import to_device
from delta_core.support.seeding import derive_seed


@dataclass(frozen=True, kw_only=True)
class MixupSettings(ClassifierSettings):
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "alpha")


class Mixup(Classifier):
    takes = frozenset({"clean", "noisy"})
    Settings = MixupSettings
    settings: MixupSettings

    def losses(self, batch: Batch, step: Step) -> Losses:
        # One blend for the whole batch. NumPy draws it, since torch's Beta takes no generator.
        rng = np.random.default_rng(derive_seed(step.seed, "mixup", step.index))
        alpha = self.settings.alpha
        own = float(rng.beta(alpha, alpha)) if alpha else 1.0
        partners = to_device(
            torch.from_numpy(rng.permutation(len(batch.images))), batch.images.device
        )
        images, targets = (
            own * x + (1 - own) * x[partners]
            for x in (self.weak(batch.images, step), batch.labels.uniform())
        )
        return Losses({"classification": functional.cross_entropy(self.logits(images), targets)})
