"""A frozen unconditional generator, made class-conditional by a head that knows the noise level.

With the unconditional denoiser D frozen, class y's is `D + sigma^2 grad log p(y | x, sigma)`. So of
Eq. 6 only that classifier is left to learn (docs/method.md). It is ours, not the paper's.

The head reads the generator's features of a noised image, early in the U-Net's decoder. The sampler
is iPNDM (Zhang and Chen, 2023), from sigma = 12 down. Guidance stops below sigma = 0.3, where the
class is settled. The guidance term takes plain Euler steps, because extrapolating it as iPNDM does
left artefacts at high weights.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.noised_images import LEAST_SIGMA, MOST_SIGMA, NoiseAwareHead
from baselines.pretrained.probe import Probe
from baselines.pretrained.unet import FrozenUNet, NoisedFeatures
from delta_core import LABEL_KINDS, Batch, FeatureMethod, Inference, Losses, Stage, Step, WeakLabels
from delta_core.diffusion.sampler import sample_ipndm
from delta_core.diffusion.schedules import sampling_sigmas
from delta_core.methods.diffusion import trapezoid
from delta_core.methods.encoders import IMAGES_A_CALL, FeaturesOf
from delta_core.support.checks import CheckedSettings
from delta_core.support.devices import to_device

FIRST_SIGMA, LAST_SIGMA = 12.0, 0.08  # The sampler goes through these noise levels.


@dataclass(frozen=True, kw_only=True)
class GuidedSettings(CheckedSettings):
    guidance: float = 4.0  # This weights the head's gradient, and 1 is Bayes' rule.
    draws: int = 2  # Each training image gets this many noised copies.
    width: int = 256
    dropout: float = 0.3
    lr: float = 2e-3
    weight_decay: float = 1.0

    def __post_init__(self) -> None:
        self.require_positive("draws", "width", "lr")
        self.require_between(0, math.inf, "guidance", "weight_decay")
        self.require_between(0, 0.95, "dropout")


class GuidedNaive(FeatureMethod):
    """This is the control, in which the head learns the labels as they were given."""

    takes = LABEL_KINDS
    Settings: ClassVar[type] = GuidedSettings

    def __init__(
        self,
        labels: WeakLabels,
        settings: GuidedSettings | None = None,
        *,
        generator: ModelFiles,
        image_shape: tuple[int, ...],
    ) -> None:
        super().__init__(labels)
        s = self.settings = settings or GuidedSettings()
        self.unet = FrozenUNet(generator)
        if tuple(image_shape) != self.unet.image_shape:
            raise ValueError(_misfit(generator.name, self.unet.image_shape, image_shape))
        self.encoder = NoisedFeatures(self.unet, 1, LEAST_SIGMA, LEAST_SIGMA)
        self.head = NoiseAwareHead(self.unet.feature_width, labels.num_classes, s.width, s.dropout)

    def fit(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        noised = NoisedFeatures(self.unet, self.settings.draws, LEAST_SIGMA, MOST_SIGMA)
        self._cached = features_of(noised).to(self.head.mean.device)
        std, mean = torch.std_mean(self._cached[..., 1:], dim=(0, 1))
        self.head.mean, self.head.std = mean, std + 1e-6

    def targets(self, batch: Batch) -> Tensor:
        """A row of zeros leaves an image out."""
        return batch.labels.uniform() * batch.labels.labelled[:, None]

    def losses(self, batch: Batch, step: Step) -> Losses:
        count, rng = len(batch.indices), step.generator("draw")
        draw = torch.randint(self.settings.draws, (count,), generator=rng)
        rows = self._cached[batch.indices, to_device(draw, self._cached.device)]
        logits, targets = self.head(rows[:, 1:], rows[:, 0]), self.targets(batch)
        total = functional.cross_entropy(logits, targets, reduction="sum")
        return Losses({"classification": total / targets.sum().clamp(min=1)})

    def optimisers(self) -> list[torch.optim.Optimizer]:
        s = self.settings
        return [torch.optim.AdamW(self.head.parameters(), s.lr, weight_decay=s.weight_decay)]

    def learning_rates(self, step: Step) -> list[float]:
        return [self.settings.lr * trapezoid(step, 0.05, 1.0)]

    def predict_features(self, features: Tensor) -> Tensor:
        """This is the head's own verdict, on images with the least noise that it knows."""
        return self.head(features[:, 0, 1:], features[:, 0, 0])

    def sample(self, classes: Tensor, noise: Tensor, inference: Inference | None = None) -> Tensor:
        sigmas = sampling_sigmas((inference or Inference()).sampler_steps, LAST_SIGMA, FIRST_SIGMA)
        size = IMAGES_A_CALL.get(noise.device.type, 8)  # The gradient keeps a whole pass.
        drawn = [
            sample_ipndm(partial(self.denoise, classes=wanted), FIRST_SIGMA * start, sigmas)
            for wanted, start in zip(classes.split(size), noise.split(size), strict=True)
        ]
        return torch.cat(drawn).clamp(-1, 1)

    def denoise(self, x: Tensor, sigma: float, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Return D and w sigma^2 grad log p(y | x, sigma). D and their sum stay in [-1, 1]."""
        s, level = self.settings, x.new_full((len(x),), sigma)
        if sigma < LEAST_SIGMA or not s.guidance:
            return self.unet.denoise(x, level)[0].clamp(-1, 1), torch.zeros_like(x)
        with torch.enable_grad():
            denoised, features = self.unet.denoise(x := x.detach().requires_grad_(), level)
            logits = self.head(features, level.clamp(max=MOST_SIGMA).log())
            log_p = -functional.cross_entropy(logits, classes, reduction="sum")
            (gradient,) = torch.autograd.grad(log_p, x)
        guided = (denoised.detach() + s.guidance * sigma**2 * gradient).clamp(-1, 1)
        denoised = denoised.detach().clamp(-1, 1)
        return denoised, guided - denoised

    def evaluated_tensors(self) -> dict[str, Tensor]:
        return dict(self.head.state_dict())


class Guided(GuidedNaive):
    """The head learns the probe's posterior over each image's true class."""

    favours_labelled = False  # By its first step, every image has a posterior.

    def __init__(
        self,
        labels: WeakLabels,
        settings: GuidedSettings | None = None,
        *,
        generator: ModelFiles,
        image_shape: tuple[int, ...],
        probe: Stage,
    ) -> None:
        super().__init__(labels, settings, generator=generator, image_shape=image_shape)
        if not isinstance(probe.method, Probe):
            raise ValueError(f"its probe must be a Probe, not {type(probe.method).__name__}")
        self._stage, self.probe = probe, probe.method

    def earlier_stages(self) -> dict[str, Stage]:
        return {"probe": self._stage}

    def targets(self, batch: Batch) -> Tensor:
        return self.probe.posterior[batch.indices]


def _misfit(name: str, drawn: tuple[int, ...], given: tuple[int, ...]) -> str:
    ours, theirs = (
        f"{height}x{width} {'grey' if channels == 1 else 'colour'}"
        for channels, height, width in (drawn, given)
    )
    resize = f"Write resolution={drawn[-1]}, or name" if drawn[0] == given[0] else "Name"
    return (
        f"{name} draws {ours} images, and these are {theirs}.\n{resize} another method.generator. "
        "To train one from nothing, use method=two_stage method.classifier=probe."
    )
