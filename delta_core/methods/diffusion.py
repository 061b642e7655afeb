"""What every diffusion method shares: a denoiser, its EMA, Adam, the sampler and the classifier."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from delta_core.diffusion.adaptive import classify_adaptively
from delta_core.diffusion.augmentation import AUGMENTATION_INPUTS
from delta_core.diffusion.classifier import classify, size_factor
from delta_core.diffusion.denoiser import Denoise, Denoiser
from delta_core.diffusion.ema import ema_decay, update_ema
from delta_core.diffusion.inference import Inference
from delta_core.diffusion.sampler import sample_with
from delta_core.diffusion.schedules import classifier_sigmas, uniform_sigmas
from delta_core.labels import WeakLabels, one_hot
from delta_core.labels.label_model import class_shares
from delta_core.methods import draws
from delta_core.methods.base import Batch, Losses, Method, Step
from delta_core.support.checks import CheckedSettings


@dataclass(frozen=True, kw_only=True)
class DiffusionSettings(CheckedSettings):
    lr: float = 0.002
    lr_ramp_share: float = 0.05  # The rate rises over this first share of the run.
    lr_decay_share: float = 0.5  # It falls to zero over this last share.
    ema_half_life_images: float = 500_000.0
    ema_ramp: float = 0.05
    kappa: float = 196.0  # A logit is -kappa x the mean squared error.
    weighted_logits: bool = False  # If this is true, kappa follows the noise level and the size.
    # The classes' relative sizes, or "labels" to estimate them. They are equal if not given.
    class_prior: Sequence[float] | Literal["labels"] | None = None
    augment: float | None = None  # Each of EDM's transforms has this probability. EDM's is 0.12.

    def __post_init__(self) -> None:
        self.require_positive("lr", "kappa", "ema_half_life_images", "ema_ramp")
        self.require_between(0, 1, "lr_ramp_share", "lr_decay_share")
        self.require_probability_or_none("augment")
        if not isinstance(self.weighted_logits, bool):
            raise ValueError(f"weighted_logits is true or false, not {self.weighted_logits}")


class DiffusionMethod(Method):
    """The base of the diffusion methods. A subclass supplies `takes` and `losses`.

    `denoiser` is the network that is trained, the paper's theta. `teacher` is its moving average,
    the paper's phi, and is the one that samples and classifies.
    """

    cuda_graphs: ClassVar[bool] = False
    """Whether compiled passes are replayed as CUDA graphs. Every step must make the same calls."""

    Settings: ClassVar[type] = DiffusionSettings
    log_prior: Tensor

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: DiffusionSettings | None = None
    ) -> None:
        super().__init__(labels)
        if settings is not None and not isinstance(settings, self.Settings):
            raise TypeError(f"{type(self).__name__} takes its settings as {self.Settings.__name__}")
        self.settings: DiffusionSettings = settings or self.Settings()
        self.num_classes = labels.num_classes
        if self.settings.augment is not None:
            accept_augmentation(network)
        self.denoiser = Denoiser(network)
        self.teacher = copy.deepcopy(self.denoiser).requires_grad_(False).eval()
        self.register_buffer("log_prior", _log_prior(self.settings.class_prior, labels))

    def train(self, mode: bool = True) -> "DiffusionMethod":
        super().train(mode)
        self.teacher.eval()
        return self

    def augmented(self, images: Tensor, step: Step) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the images to train on, and keywords that describe their augmentation."""
        return draws.augmented(images, step, self.settings.augment)

    def add_noise(self, images: Tensor, step: Step) -> tuple[Tensor, Tensor]:
        """Noise each image once (Eq. 1), for all classes, loss terms and the teacher alike."""
        return draws.add_noise(images, step)

    def compile_networks(self) -> None:
        super().compile_networks()
        if self.cuda_graphs and self.log_prior.is_cuda:
            for denoiser in (self.denoiser, self.teacher):
                denoiser.compile(mode="reduce-overhead")

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.denoiser.parameters(), lr=self.settings.lr, fused=True)]

    def learning_rates(self, step: Step) -> list[float]:
        s = self.settings
        return [s.lr * trapezoid(step, s.lr_ramp_share, s.lr_decay_share)]

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        size, s = len(batch.images), self.settings
        decay = ema_decay(step.index * size, size, s.ema_half_life_images, s.ema_ramp)
        self.update_teacher(decay)

    def update_teacher(self, decay: float) -> None:
        update_ema(self.teacher, self.denoiser, decay)

    def denoiser_for(self, use: Literal["sampling", "classifying"]) -> Denoise:
        """Override this to guide the sampler, or to write the classes in another code."""
        return self.teacher

    def size_factor(self, images: Tensor) -> float:
        return size_factor(images) if self.settings.weighted_logits else 1.0

    def kappa(self, images: Tensor) -> float:
        """Return the logits' scale for `images`, at the median noise level."""
        return self.settings.kappa * self.size_factor(images)

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        how, weights = inference or Inference(), None
        if how.schedule == "uniform":
            sigmas, weights = uniform_sigmas(how.noise_levels, how.input_sigma)
        elif how.schedule in ("equal_mass", "adaptive"):
            # Quantiles take no weights, since Eq. 9's w is already in their spacing.
            sigmas = classifier_sigmas(how.noise_levels, how.interval_length, above=how.input_sigma)
        else:
            raise ValueError(f"schedule is equal_mass, uniform or adaptive, not {how.schedule}")
        denoise, kappa = self.denoiser_for("classifying"), self.kappa(images)
        if how.schedule == "adaptive":
            return classify_adaptively(
                *(denoise, images, self.log_prior, sigmas, kappa),
                standard_errors=how.standard_errors,
                seed=how.seed,
                input_sigma=how.input_sigma,
                one_pass=self.one_pass,
            )
        model = denoise, images, self.num_classes, sigmas, kappa
        return classify(*model, how.seed, self.log_prior, weights, how.input_sigma)

    @property
    def one_pass(self) -> bool:
        """This says whether the network gives all classes for about the price of one."""
        return bool(getattr(self.teacher.network, "one_pass", False))

    def sample(self, classes: Tensor, noise: Tensor, inference: Inference | None = None) -> Tensor:
        how, denoise = inference or Inference(), self.denoiser_for("sampling")
        conditions = one_hot(classes, self.num_classes).to(noise)
        settings = how.sampler, how.sampler_steps, how.guidance, how.guidance_interval
        return sample_with(denoise, noise, conditions, self.log_prior, *settings, how.clamp)

    @property
    def has_shared_sampler(self) -> bool:
        return type(self).sample is DiffusionMethod.sample

    def evaluated_tensors(self) -> dict[str, Tensor]:
        return {**self.teacher.state_dict(prefix="teacher."), "log_prior": self.log_prior}


def trapezoid(step: Step, ramp_share: float, decay_share: float) -> float:
    """The share of the learning rate rises from zero, stays level, and falls to zero."""
    ramp_steps, decay_steps = (max(1.0, share * step.total) for share in (ramp_share, decay_share))
    return min(1.0, (step.index + 1) / ramp_steps, (step.total - step.index) / decay_steps)


def accept_augmentation(network: nn.Module) -> None:
    if not callable(accept := getattr(network, "accept_augmentation", None)):
        raise ValueError(
            f"augment needs a network that takes it, such as DDPMpp. "
            f"{type(network).__name__} does not."
        )
    accept(AUGMENTATION_INPUTS)


def _log_prior(sizes: Sequence[float] | str | None, labels: WeakLabels) -> Tensor:
    num_classes = labels.num_classes
    if sizes == "labels":
        return class_shares(labels).log().cpu()
    if sizes is None:
        sizes = [1.0] * num_classes
    fits = isinstance(sizes, Sequence) and len(sizes) == num_classes
    if not fits or not all(isinstance(x, int | float) and 0 < x < math.inf for x in sizes):
        raise ValueError(
            f"class_prior must list {num_classes} positive numbers, or be `labels`, not {sizes}"
        )
    return torch.tensor(sizes, dtype=torch.float32).log().log_softmax(dim=0)
