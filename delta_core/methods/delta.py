"""DELTA (Wu et al.): posterior-weighted score matching, with the denoiser as its own classifier."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from delta_core.labels import WeakLabels
from delta_core.losses import mixture_loss
from delta_core.method import Batch, Losses, Step, splittable
from delta_core.methods.joint import JointMethod, JointSettings
from delta_core.posteriors import clip_to_simplex


@dataclass(frozen=True, kw_only=True)
class DeltaSettings(JointSettings):
    """The defaults are the best reading of Eq. 11 on held-out images (docs/tuning.md)."""

    elr_strength: float = 2.0
    elr_cls_scale: float = 0.1
    elr_warmup_share: float = 0.25
    # Eq. 6's weights on noisy rows: Eq. 11's "target" clipped, or the "teacher"'s prediction alone.
    elr_weights: str = "teacher"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("elr_weights", "target", "teacher")


class Delta(JointMethod):
    """Eq. 6 + Eq. 10. One pass a class gives both the mixture and the logits."""

    Settings: ClassVar[type] = DeltaSettings
    settings: DeltaSettings

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        (images, told), labels = self.augmented(batch.images, step), batch.labels
        noised, sigma = self.add_noise(images, step)
        teacher_logits = self.teacher_logits(images, noised, sigma, **told)
        shortlist = self.shortlist(teacher_logits, labels)
        denoised = self.denoiser(noised, sigma, shortlist.conditions(images), **told)
        logits = self.at_level(self.shortlist_logits(denoised, images, shortlist), sigma)
        target = self.target(logits, teacher_logits, labels)
        weights = self.mixture_weights(target, teacher_logits, labels, step)
        generative = mixture_loss(denoised, shortlist.narrow(weights), images, sigma)
        parts = generative, logits, target, labels, step, shortlist
        return self.shortlist_losses(*parts, self.size_factor(images))

    def mixture_weights(
        self, target: Tensor, teacher_logits: Tensor, labels: WeakLabels, step: Step
    ) -> Tensor:
        """The posterior itself, except on Eq. 11's rows, where that is no distribution."""
        if self.warming_up(step):
            stand_in = labels.uniform()
        elif self.settings.elr_weights == "teacher":
            stand_in = teacher_logits.softmax(dim=1)
        else:
            stand_in = clip_to_simplex(target)
        return torch.where(self.elr_rows(labels)[:, None], stand_in, target)
