"""What the methods for few labels share: a batch in two parts, and averaged weights to evaluate."""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.classifier import Classifier, ClassifierSettings, TwoViewSettings
from baselines.optimisation import momentum_within_run
from delta_core import Batch, Losses, Step, WeakLabels
from delta_core.diffusion.ema import update_ema


@dataclass(frozen=True, kw_only=True)
class AveragedSettings(ClassifierSettings):
    ema_momentum: float = 0.999

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "ema_momentum")


@dataclass(frozen=True, kw_only=True)
class SemiSettings(AveragedSettings, TwoViewSettings):
    unlabelled_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "unlabelled_weight")


class AveragedClassifier(Classifier):
    """Pseudo-labels come from the live network; the average, with its batch norm, is evaluated."""

    takes = frozenset({"clean", "semi"})
    labelled_apart = True
    Settings: ClassVar[type] = AveragedSettings
    settings: AveragedSettings

    def set_up(self, labels: WeakLabels) -> None:
        self.average = copy.deepcopy(self.network).requires_grad_(False)

    def parts(self, batch: Batch) -> tuple[Batch, Batch]:
        """Split a batch into the labelled images and the others, whose labels are ignored."""
        if not batch.reserved:
            raise ValueError(f"{type(self).__name__} needs Batches(..., labelled_apart=True)")
        return batch[: batch.reserved], batch[batch.reserved :]

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        momentum = momentum_within_run(self.settings.ema_momentum, step)
        update_ema(self.average, self.network, momentum)

    @property
    def evaluated(self) -> nn.Module:
        return self.average


class SemiSupervised(AveragedClassifier):
    """As in FixMatch, the weak view of an image gives the target for its strong view."""

    Settings: ClassVar[type] = SemiSettings
    settings: SemiSettings

    def views(self, batch: Batch, step: Step, strong_copies: int = 1) -> tuple[Tensor, list[int]]:
        """Join the labelled, weak and strong views, so that they share one batch norm pass."""
        labelled, others = self.parts(batch)
        images = [self.weak(batch.images, step), self.strong(others.images, step, strong_copies)]
        counts = [len(labelled.images), *[len(others.images)] * (1 + strong_copies)]
        return torch.cat(images), counts

    def three_logits(self, batch: Batch, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of the labelled images, and of the others' weak and strong views.

        The weak view has no gradient.
        """
        images, counts = self.views(batch, step)
        labelled, weak, strong = self.logits(images).split(counts)
        return labelled, weak.detach(), strong

    def shared_terms(
        self, batch: Batch, labelled: Tensor, strong: Tensor, targets: Tensor, weights: Tensor
    ) -> dict[str, Tensor]:
        """The second term is a mean over all the other images, even those with no weight."""
        each = functional.cross_entropy(strong, targets, reduction="none")
        return {
            "labelled": functional.cross_entropy(labelled, self.parts(batch)[0].labels.uniform()),
            "unlabelled": self.settings.unlabelled_weight * (weights * each).mean(),
        }
