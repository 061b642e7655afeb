"""DELTA-fast with a linear probe's posterior in place of its own. It is ours, not the paper's."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from baselines.diffusion.staged import Staged
from baselines.linear_probe import LinearProbe
from delta_core import Batch, DiffusionSettings, Losses, Stage, Step, WeakLabels, splittable
from delta_core.diffusion.classifier import class_errors, class_logits
from delta_core.diffusion.denoiser import every_class
from delta_core.diffusion.schedules import relative_loss_weight
from delta_core.labels import LABEL_KINDS
from delta_core.losses import classification_loss, mixture_loss


@dataclass(frozen=True, kw_only=True)
class TaughtSettings(DiffusionSettings):
    kappa: float = 400.0
    weighted_logits: bool = True
    cls_weight: float = 0.003  # No posterior hangs on its logits, so Eq. 10 need do little.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "cls_weight")


class TaughtDeltaFast(Staged):
    """The loss is Eq. 6 plus Eq. 10. An image counts as far as it has any of the classes."""

    takes = LABEL_KINDS
    favours_labelled = False  # By the time that it trains, every image has a posterior.
    Settings: ClassVar[type] = TaughtSettings
    settings: TaughtSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: TaughtSettings | None = None,
        *,
        probe: Stage,
    ) -> None:
        super().__init__(network, labels, settings, {"probe": probe})
        self.helper("probe", LinearProbe)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        probe = self.helper("probe", LinearProbe)
        posterior, belongs = probe.posterior[batch.indices], probe.belongs[batch.indices]
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        conditions = every_class(images, self.num_classes)
        denoised = self.denoiser(noised, sigma, conditions, **augmentation)
        evidence = class_logits(class_errors(denoised, images), self.kappa(images))
        if self.settings.weighted_logits:
            evidence = relative_loss_weight(sigma)[:, None] * evidence
        weight = self.settings.cls_weight / self.size_factor(images)
        terms = {
            "generative": mixture_loss(denoised, posterior, images, sigma),
            "classification": weight * classification_loss(evidence + self.log_prior, posterior),
        }
        return Losses({name: (belongs * term).mean() for name, term in terms.items()})
