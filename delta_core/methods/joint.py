"""What DELTA and Vanilla share: the teacher's posterior and the classification term."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from delta_core.diffusion.classifier import class_errors, class_logits
from delta_core.diffusion.denoiser import every_class
from delta_core.diffusion.inference import Inference
from delta_core.diffusion.schedules import relative_loss_weight
from delta_core.labels import LABEL_KINDS, WeakLabels
from delta_core.labels.posteriors import (
    candidate_posterior,
    clip_to_simplex,
    elr_clamp,
    elr_target,
    entropy_nats,
)
from delta_core.labels.transition import EvenTransition, Transition
from delta_core.losses import classification_loss
from delta_core.methods.base import Batch, Losses, Step
from delta_core.methods.diffusion import DiffusionMethod, DiffusionSettings
from delta_core.methods.exhibits import Exhibit, Matrix
from delta_core.methods.shortlist import EVERY_CLASS, Shortlist


@dataclass(frozen=True, kw_only=True)
class JointSettings(DiffusionSettings):
    """docs/tuning.md gives the reasons for these defaults."""

    kappa: float = 400.0
    weighted_logits: bool = True
    cls_weight: float = 0.075  # This weights Eq. 10 against the generative term.
    posterior: str = "elr"  # Noisy labels use Eq. 11, or a "transition" matrix.
    elr_strength: float = 3.0  # This is Eq. 18's lambda.
    elr_cls_scale: float = 0.15  # This multiplies cls_weight on the rows that Eq. 11 handles.
    elr_warmup_share: float = 0.0  # For this share of the run, those rows are trained on naively.
    transition_diagonal: float = 0.8  # The matrix starts with this diagonal.
    transition_momentum: float = 0.99
    transition_floor: float = 0.5  # No diagonal entry falls below this.
    top_k: int | None = None  # If this is set, only so many classes of an image get a gradient.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("posterior", "elr", "transition")
        self.require_between(0, math.inf, "cls_weight", "elr_strength", "elr_cls_scale")
        self.require_between(0, 1, "elr_warmup_share", "transition_diagonal", "transition_momentum")
        self.require_between(0, 0.99, "transition_floor")
        if self.top_k is not None and (not isinstance(self.top_k, int) or self.top_k < 2):
            raise ValueError(f"top_k must be a whole number of at least 2, not {self.top_k}")


class JointMethod(DiffusionMethod):
    """The loss is Eq. 4: a generative term, which the subclass supplies, plus Eq. 10."""

    takes = LABEL_KINDS
    cuda_graphs = True
    Settings: ClassVar[type] = JointSettings
    settings: JointSettings

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: JointSettings | None = None
    ) -> None:
        super().__init__(network, labels, settings)
        s = self.settings
        self.transition: Transition | EvenTransition | None = None
        if s.posterior == "transition" and "noisy" in labels.kinds():
            self.transition = Transition(
                self.num_classes,
                s.transition_diagonal,
                s.transition_momentum,
                floor=s.transition_floor,
            )

    def logits(
        self, denoised: Tensor, images: Tensor, sigma: Tensor, shortlist: Shortlist = EVERY_CLASS
    ) -> Tensor:
        """Compute Eqs. 8-9 at the noise level of the training pass. A class left out gets -inf.

        With `weighted_logits`, all but the prior gets EDM's weight for `sigma`. That is one over
        the error to be expected there, as in a Gaussian likelihood. So logits mean the same at
        every level, and Eq. 10's gradient keeps its ratio to the generative term's.
        """
        evidence = class_logits(class_errors(denoised, images), self.kappa(images))
        logits = shortlist.widen(evidence, self.num_classes) + self.log_prior
        if not self.settings.weighted_logits:
            return logits
        return self.log_prior + relative_loss_weight(sigma)[:, None] * (logits - self.log_prior)

    @torch.no_grad()
    def teacher_logits(
        self, images: Tensor, noised: Tensor, sigma: Tensor, **augmentation: Tensor
    ) -> Tensor:
        """The classes go `top_k` at a time, so that they take less memory than the student's."""
        conditions = every_class(images, self.num_classes)
        groups = conditions.split(self.settings.top_k or self.num_classes, dim=1)
        denoised = [self.teacher(noised, sigma, group, **augmentation) for group in groups]
        return self.logits(torch.cat(denoised, dim=1) if groups[1:] else denoised[0], images, sigma)

    def shortlist(self, teacher_logits: Tensor, labels: WeakLabels) -> Shortlist:
        """Choose the classes that the student runs on. Eq. 11's rows keep their given label."""
        size = self.settings.top_k
        if size is None or size >= self.num_classes:
            return EVERY_CLASS
        posterior = self.target(teacher_logits, teacher_logits, labels)
        posterior = torch.where(self.elr_rows(labels)[:, None], labels.uniform(), posterior)
        return Shortlist.of(teacher_logits.softmax(dim=1), posterior, size)

    def target(self, logits: Tensor, teacher_logits: Tensor, labels: WeakLabels) -> Tensor:
        """The paper's p_phi(y | x, z) is Eqs. 12-13 on trusted rows, and `posterior` on others."""
        if self.transition is not None:
            noisy = self.transition.posterior(teacher_logits, labels.uniform())
        else:
            noisy = elr_target(logits, teacher_logits, labels.uniform(), self.settings.elr_strength)
        trusted = candidate_posterior(teacher_logits, labels.mask)
        return torch.where(labels.doubtful[:, None], noisy, trusted)

    def elr_rows(self, labels: WeakLabels) -> Tensor:
        return labels.doubtful & (self.transition is None)

    def warming_up(self, step: Step) -> bool:
        return step.progress < self.settings.elr_warmup_share

    def joint_losses(
        self,
        generative: Tensor,
        logits: Tensor,
        target: Tensor,
        batch: Batch,
        step: Step,
        shortlist: Shortlist = EVERY_CLASS,
    ) -> Losses:
        """Add Eq. 10, over the shortlist's classes, to each image's generative term."""
        elr_scale = 0.0 if self.warming_up(step) else self.settings.elr_cls_scale
        weight = self.settings.cls_weight * torch.where(self.elr_rows(batch.labels), elr_scale, 1.0)
        weight /= self.size_factor(batch.images)  # Sharper logits must not get a stronger gradient.
        logits, kept = shortlist.pick(logits), shortlist.narrow(target)
        classification = weight * classification_loss(logits, elr_clamp(kept, logits))
        stats = {"posterior_entropy": entropy_nats(clip_to_simplex(kept)).mean()}
        if self.transition is not None:
            stats["transition_diagonal"] = self.transition.diagonal.mean()
        terms = {"generative": generative.mean(), "classification": classification.mean()}
        # T learns from the whole posterior: the shortlist's would drive it to the identity.
        return Losses(terms, stats, notes={"target": target})

    def exhibits(self, noise: Tensor, inference: Inference | None = None) -> dict[str, Exhibit]:
        if not isinstance(self.transition, Transition):
            return {}
        rows = self.transition.matrix.cpu().double().round(decimals=4).tolist()
        return {"transition": Matrix("The learned transition matrix", rows)}

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        if self.transition is not None:
            posterior = losses.notes["target"] * batch.labels.doubtful[:, None]
            self.transition.update(posterior, batch.labels.uniform())
