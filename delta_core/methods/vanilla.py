"""The paper's ablation (Section 4): DELTA with only the generative term made naive."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from delta_core.losses import denoising_loss
from delta_core.methods.base import Batch, Losses, Step, splittable
from delta_core.methods.joint import JointMethod, JointSettings


@dataclass(frozen=True, kw_only=True)
class VanillaSettings(JointSettings):
    """Vanilla has DELTA's defaults, so that the two differ in the generative term alone."""


class Vanilla(JointMethod):
    """The loss is Eq. 17, conditioned on the label's mask divided by its size, plus Eq. 10."""

    Settings: ClassVar[type] = VanillaSettings

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        (images, augmentation), labels = self.augmented(batch.images, step), batch.labels
        noised, sigma = self.add_noise(images, step)
        teacher_logits = self.teacher_logits(images, noised, sigma, **augmentation)
        shortlist = self.shortlist(teacher_logits, labels)
        each_class = shortlist.conditions(images, self.num_classes)
        conditions = torch.cat([labels.uniform()[:, None], each_class], dim=1)
        denoised = self.denoiser(noised, sigma, conditions, **augmentation)
        logits = self.logits(denoised[:, 1:], images, sigma, shortlist)
        target = self.target(logits, teacher_logits, labels)
        generative = denoising_loss(denoised[:, 0], images, sigma)
        return self.joint_losses(generative, logits, target, batch, step, shortlist)
