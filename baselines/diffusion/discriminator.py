"""SBDC's discriminator: whether a noised image and a label are a clean pair."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from baselines.diffusion.noise_level import NoiseLevelHelper, NoiseLevelSettings
from delta_core import Batch, Losses, Step, WeakLabels
from delta_core.diffusion.denoiser import per_image
from delta_core.support.devices import to_device
from delta_core.support.seeding import derive_seed

LARGEST_LOGIT = math.log((1 - 1e-5) / 1e-5)


@dataclass(frozen=True, kw_only=True)
class DiscriminatorSettings(NoiseLevelSettings):
    mixing_alpha: float = 0.2
    mixed_share: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("mixing_alpha")
        self.require_between(0, 1, "mixed_share")


class Discriminator(NoiseLevelHelper):
    Settings = DiscriminatorSettings
    settings: DiscriminatorSettings
    clean: Tensor  # This is the sieve's verdict on each image's label.

    def set_up(self, labels: WeakLabels) -> None:
        if not getattr(self.network, "reads_labels", True):
            raise ValueError("the discriminator's network needs reads_labels=true")
        self.register_buffer("clean", torch.ones(len(labels), dtype=torch.bool))

    def shuffled(self, batch: Batch, step: Step) -> tuple[Tensor, Tensor]:
        """Return labels and targets. Clean pairs get a wrong label until only half are clean."""
        (count, classes), rng = batch.labels.mask.shape, step.generator("shuffle")
        chance = to_device(torch.rand(count, generator=rng), batch.images.device)
        offset = to_device(torch.randint(1, classes, (count,), generator=rng), chance.device)
        clean, given = self.clean[batch.indices], batch.labels.mask.int().argmax(dim=1)
        spoilt = clean & (chance < 1 - 0.5 / self.clean.float().mean())
        labels = ((given + spoilt * offset) % classes)[:, None]
        return (labels == torch.arange(classes, device=labels.device)).float(), clean & ~spoilt

    def mixed(self, step: Step, *tensors: Tensor) -> list[Tensor]:
        """Blend each of the first rows with a partner, in the same way in all of `tensors`."""
        s, count, device = self.settings, len(tensors[0]), tensors[0].device
        rng = np.random.default_rng(derive_seed(step.seed, "pair mixing", step.index))
        weight = torch.from_numpy(rng.beta(s.mixing_alpha, s.mixing_alpha, count)).float()
        weight[int(s.mixed_share * count) :] = 0
        partner = torch.from_numpy(rng.permutation(count))
        weight, partner = to_device(weight, device), to_device(partner, device)
        return [x.lerp(x[partner], per_image(weight, x)) for x in tensors]

    def losses(self, batch: Batch, step: Step) -> Losses:
        labels, clean = self.shuffled(batch, step)
        images, labels, targets = self.mixed(step, batch.images, labels, clean.float())
        logits = self.training_logits(images, step, labels)[:, 0]
        loss = functional.binary_cross_entropy_with_logits(logits, targets) / 2
        return Losses({"discrimination": loss})

    def log_odds_gradient(self, noised: Tensor, sigma: Tensor, labels: Tensor) -> Tensor:
        """Differentiate log(d / (1 - d)) by the noised image. d stays 1e-5 away from 0 and 1."""
        with torch.enable_grad():
            noised = noised.detach().requires_grad_()
            log_odds = self.logits(noised, sigma, labels).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
            return torch.autograd.grad(log_odds.sum(), noised)[0]
