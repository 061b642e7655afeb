"""DIRK (Wu et al., 2024): distil from a mean teacher, rectified so that candidates come first.

The contrastive term of DIRK-REF is left out, because the paper's table names only DIRK.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings, fresh_copy
from baselines.optimisation import momentum_within_run
from baselines.probabilities import softmax_within
from delta_core import Batch, Losses, Step, WeakLabels
from delta_core.diffusion.ema import update_ema


@dataclass(frozen=True, kw_only=True)
class DirkSettings(ClassifierSettings):
    teacher_momentum: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "teacher_momentum")


def rectified(teacher_logits: Tensor, mask: Tensor) -> Tensor:
    """Keep the teacher's shape within and outside the set, but let every candidate come first."""
    inside = softmax_within(teacher_logits, mask)
    outside = softmax_within(teacher_logits, ~mask).nan_to_num(0)  # A set may hold every class.
    least_inside = inside.masked_fill(~mask, 1).amin(dim=1, keepdim=True)
    most_outside = outside.amax(dim=1, keepdim=True)
    # This is the source's 1 / M.
    mass_inside = (teacher_logits.softmax(dim=1) * mask).sum(dim=1, keepdim=True)
    share = most_outside / (most_outside + mass_inside * least_inside)
    return torch.lerp(outside, inside, torch.where(most_outside > 0, share, 1))


class Dirk(Classifier):
    """This leaves out the contrastive term of DIRK-REF.

    The student is the one that is evaluated.
    """

    takes = frozenset({"clean", "ambiguous"})
    Settings = DirkSettings
    settings: DirkSettings

    def set_up(self, labels: WeakLabels) -> None:
        self.teacher = fresh_copy(self.network).requires_grad_(False)

    def losses(self, batch: Batch, step: Step) -> Losses:
        images = self.weak(batch.images, step)
        target = rectified(self.teacher(images).float(), batch.labels.mask)
        return Losses({"distillation": functional.cross_entropy(self.logits(images), target)})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        momentum = momentum_within_run(self.settings.teacher_momentum, step)
        update_ema(self.teacher, self.network, momentum, buffers=False)
