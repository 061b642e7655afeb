"""DELTA for the price of one network pass. It is ours, not the paper's.

The network's trunk never sees the class, and a light head adds each class's part. So one pass gives
both Eq. 6's mixture and Eq. 10's logits. Its transition matrix starts with a diagonal of 0.5, since
a start of 0.8 did worse on held-out images under Asym-40%.

The head still costs a little for each class. So with many classes it runs only on a shortlist of
those that an image may have, and both equations leave the others out. The labels are then taken to
be wrong at one rate, with no matrix.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from delta_core.labels import WeakLabels
from delta_core.labels.transition import AnchoredTransition, EvenTransition, Transition
from delta_core.losses import mixture_loss
from delta_core.methods.base import Batch, Losses, Step, splittable
from delta_core.methods.joint import JointMethod, JointSettings
from delta_core.methods.shortlist import EVERY_CLASS, ClassMeans, Shortlist
from delta_core.support.seeding import stream


@dataclass(frozen=True, kw_only=True)
class DeltaFastSettings(JointSettings):
    posterior: str = "transition"
    transition_diagonal: float = 0.5  # From a higher start, the network explains flips away.
    teacher: str = "live"  # The posterior comes from the "live" network's logits, or its "ema"'s.
    held_out_share: float = 0.1  # This share of the noisy labels teaches only the matrix.
    shortlist: int | None = None  # If this is set, the head runs on only so many classes an image.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("posterior", "transition")
        self.require_one_of("teacher", "live", "ema")
        self.require_between(0, 0.5, "held_out_share")
        if self.top_k is not None:
            raise ValueError("top_k would need a pass for every class. Set shortlist instead.")
        if (size := self.shortlist) is not None and (type(size) is not int or size < 2):
            raise ValueError(f"shortlist must be a whole number of at least 2, not {size}")


@dataclass(frozen=True)
class ManyClasses:
    """With more classes than `above`, `fit` and the commands give DELTA-fast this shortlist."""

    above: int = 100
    shortlist: int = 12


class DeltaFast(JointMethod):
    """The loss is Eq. 6 plus Eq. 10, and the network must have a `head_width`."""

    head_width: ClassVar[int] = 64
    """The `head_width` that `fit` and the commands give its network."""

    Settings: ClassVar[type] = DeltaFastSettings
    settings: DeltaFastSettings
    held_out: Tensor
    has_started: Tensor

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
        self.size = min(self.settings.shortlist or self.num_classes, self.num_classes)
        if self.size < self.num_classes:
            self.register_buffer("has_started", torch.tensor(False))
            if self.transition is not None:
                self.transition = EvenTransition(self.num_classes, *start, floor)
        elif count := int(self.held_out.sum()):
            self.transition = AnchoredTransition(self.num_classes, count, *start, floor=floor)
        elif self.transition is not None:
            self.transition = Transition(self.num_classes, *start, floor=floor)
        self.means: ClassMeans | None = None

    def fit_inputs(self, everything: Iterable[Batch], labels: WeakLabels, seed: int) -> None:
        """Among many classes each comes too seldom to move its embedding far from a random one."""
        if self.size == self.num_classes:
            return
        self.means = ClassMeans(everything)
        for denoiser in () if self.has_started else (self.denoiser, self.teacher):
            if isinstance(layer := getattr(denoiser.network, "embed_class", None), nn.Linear):
                self.means.start_embedding(layer)
        self.has_started.fill_(True)

    def _proposed(self, batch: Batch) -> Shortlist:
        if self.size == self.num_classes:
            return EVERY_CLASS
        # Before `fit_inputs`, as when a step's memory is measured, the batch stands for the set.
        return (self.means or ClassMeans([batch])).shortlist(batch.images, batch.labels, self.size)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        (images, augmentation), labels = self.augmented(batch.images, step), batch.labels
        noised, sigma = self.add_noise(images, step)
        shortlist = self._proposed(batch)
        conditions = shortlist.for_network(self.denoiser.network, images, self.num_classes)
        denoised = self.denoiser(noised, sigma, conditions, **augmentation)
        logits = self.logits(denoised, images, sigma, shortlist)
        belief = logits.detach()
        if self.settings.teacher == "ema":
            with torch.no_grad():
                averaged = self.teacher(noised, sigma, conditions, **augmentation)
                belief = self.logits(averaged, images, sigma, shortlist)
        posterior = self.target(logits, belief, labels)
        # To the network a held-out image is unlabelled, so it cannot memorise that label.
        held_out = self.held_out[batch.indices, None]
        target = torch.where(held_out, belief.softmax(dim=1), posterior)
        generative = mixture_loss(denoised, shortlist.narrow(target), images, sigma)
        losses = self.joint_losses(generative, logits, target, batch, step, shortlist)
        return replace(losses, notes={"target": posterior})

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        if isinstance(self.transition, AnchoredTransition | EvenTransition):
            is_held = self.held_out[batch.indices]
            counted = is_held if self.settings.held_out_share else batch.labels.doubtful
            posterior = losses.notes["target"] * counted[:, None]
            self.transition.anchor(posterior, batch.labels.uniform(), step.index)

    def held_out_rows(self) -> Tensor:
        return self.held_out.cpu()
