"""DELTA for the price of one network pass. It is ours, not the paper's.

The network's trunk never sees the class, and a light head adds each class's part. So one pass gives
both Eq. 6's mixture and Eq. 10's logits. Its transition matrix starts with a diagonal of 0.5, since
a start of 0.8 did worse on held-out images under Asym-40%.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from delta_core.diffusion.denoiser import every_class
from delta_core.labels import WeakLabels
from delta_core.labels.transition import AnchoredTransition, Transition
from delta_core.losses import mixture_loss
from delta_core.methods.base import Batch, Losses, Step, splittable
from delta_core.methods.joint import JointMethod, JointSettings
from delta_core.support.seeding import stream


@dataclass(frozen=True, kw_only=True)
class DeltaFastSettings(JointSettings):
    posterior: str = "transition"
    transition_diagonal: float = 0.5  # From a higher start, the network explains flips away.
    teacher: str = "live"  # The posterior comes from the "live" network's logits, or its "ema"'s.
    held_out_share: float = 0.1  # This share of the noisy labels teaches only the matrix.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("posterior", "transition")
        self.require_one_of("teacher", "live", "ema")
        self.require_between(0, 0.5, "held_out_share")
        if self.top_k is not None:
            raise ValueError("one pass gives every class, so there is no top_k to choose")


class DeltaFast(JointMethod):
    """The loss is Eq. 6 plus Eq. 10, and the network must have a `head_width`."""

    head_width: ClassVar[int] = 64
    """The `head_width` that `fit` and the commands give its network."""

    Settings: ClassVar[type] = DeltaFastSettings
    settings: DeltaFastSettings
    held_out: Tensor

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: DeltaFastSettings | None = None
    ) -> None:
        super().__init__(network, labels, settings)
        noisy = labels.doubtful.nonzero()[:, 0]
        chosen = noisy[torch.randperm(len(noisy), generator=stream(0, "held out"))]
        self.register_buffer("held_out", torch.zeros_like(labels.doubtful))
        self.held_out[chosen[: round(self.settings.held_out_share * len(noisy))]] = True
        # With two classes, a diagonal of 0.5 would say that the labels mean nothing.
        diagonal = max(self.settings.transition_diagonal, 1.5 / self.num_classes)
        start, floor = (diagonal, self.settings.transition_momentum), self.settings.transition_floor
        if count := int(self.held_out.sum()):
            self.transition = AnchoredTransition(self.num_classes, count, *start, floor=floor)
        elif self.transition is not None:
            self.transition = Transition(self.num_classes, *start, floor=floor)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        (images, augmentation), labels = self.augmented(batch.images, step), batch.labels
        noised, sigma = self.add_noise(images, step)
        conditions = every_class(images, self.num_classes)
        denoised = self.denoiser(noised, sigma, conditions, **augmentation)
        logits = self.logits(denoised, images, sigma)
        belief = logits.detach()
        if self.settings.teacher == "ema":
            belief = self.teacher_logits(images, noised, sigma, **augmentation)
        posterior = self.target(logits, belief, labels)
        # To the network a held-out image is unlabelled, so it cannot memorise that label.
        held_out = self.held_out[batch.indices, None]
        target = torch.where(held_out, belief.softmax(dim=1), posterior)
        generative = mixture_loss(denoised, target, images, sigma)
        losses = self.joint_losses(generative, logits, target, batch, step)
        return replace(losses, notes={"target": posterior})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        if isinstance(self.transition, AnchoredTransition):
            held_out = losses.notes["target"] * self.held_out[batch.indices, None]
            self.transition.anchor(held_out, batch.labels.uniform(), step.index)

    def held_out_rows(self) -> Tensor:
        return self.held_out.cpu()
