"""DELTA (Wu et al.): posterior-weighted score matching, with the denoiser as its own classifier."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from delta_core.labels import WeakLabels
from delta_core.labels.posteriors import clip_to_simplex
from delta_core.losses import mixture_loss
from delta_core.methods.base import Batch, Losses, Step, splittable
from delta_core.methods.joint import JointMethod, JointSettings


@dataclass(frozen=True, kw_only=True)
class DeltaSettings(JointSettings):
    # On noisy rows, Eq. 6's weights are Eq. 11's "target", clipped, or the "teacher"'s prediction.
    elr_weights: str = "target"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("elr_weights", "target", "teacher")


class Delta(JointMethod):
    """The loss is Eq. 6 plus Eq. 10. One pass a class gives both the mixture and the logits."""

    Settings: ClassVar[type] = DeltaSettings
    settings: DeltaSettings

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        (images, augmentation), labels = self.augmented(batch.images, step), batch.labels
        noised, sigma = self.add_noise(images, step)
        teacher_logits = self.teacher_logits(images, noised, sigma, **augmentation)
        shortlist = self.shortlist(teacher_logits, labels)
        conditions = shortlist.conditions(images, self.num_classes)
        denoised = self.denoiser(noised, sigma, conditions, **augmentation)
        logits = self.logits(denoised, images, sigma, shortlist)
        target = self.target(logits, teacher_logits, labels)
        weights = self.mixture_weights(target, teacher_logits, labels, step)
        generative = mixture_loss(denoised, shortlist.narrow(weights), images, sigma)
        return self.joint_losses(generative, logits, target, batch, step, shortlist)

    def mixture_weights(
        self, target: Tensor, teacher_logits: Tensor, labels: WeakLabels, step: Step
    ) -> Tensor:
        """The weights are the posterior, except on Eq. 11's rows, where that is no distribution."""
        if self.warming_up(step):
            noisy = labels.uniform()
        elif self.settings.elr_weights == "teacher":
            noisy = teacher_logits.softmax(dim=1)
        else:
            noisy = clip_to_simplex(target)
        return torch.where(self.elr_rows(labels)[:, None], noisy, target)
