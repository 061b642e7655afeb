"""RTDC (Chen et al., 2025): condition on the network's own, averaged guess of each label.

It departs from the released code in these ways:

- The two phases are halves of the run, since DELTA's whole budget equals the published first phase.
- Sampling encodes a class as the second phase does. The release's sampler scales it differently.
- The release's training code does not run, so we take its undefined factor on sigma as 1.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from baselines.classifier import store
from delta_core import (
    Batch,
    DiffusionMethod,
    DiffusionSettings,
    Losses,
    Step,
    WeakLabels,
    splittable,
)
from delta_core.diffusion.denoiser import (
    SIGMA_DATA,
    Denoise,
    denoised_from,
    network_inputs,
    preconditioning,
)
from delta_core.losses import denoising_loss
from delta_core.methods import draws


@dataclass(frozen=True, kw_only=True)
class RTDCSettings(DiffusionSettings):
    switch_share: float = 0.5
    momentum: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("switch_share")
        self.require_between(0, 1, "switch_share", "momentum")
        if self.momentum == 1:
            raise ValueError("at momentum=1 the pseudo conditions would never move")


def standardised(values: Tensor) -> Tensor:
    """This is the source's z(v), over the last axis."""
    spread, mean = torch.std_mean(values, dim=-1, keepdim=True)
    return 10 / values.shape[-1] * (values - mean) / spread.clamp(min=1e-12)


class LabelHead(nn.Module):
    """It runs one more block on the denoiser's features, and a linear layer on their mean."""

    def __init__(self, network: Any, num_classes: int) -> None:
        super().__init__()
        if not hasattr(network, "feature_block"):
            raise ValueError("RTDC needs a network with `feature_block`, such as MLP or DDPMpp")
        self.block, width = network.feature_block()
        self.linear = nn.Linear(width, num_classes)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        h = self.block(features, embedding)
        return self.linear(h.reshape(len(h), self.linear.in_features, -1).mean(dim=2))


class RTDC(DiffusionMethod):
    takes = frozenset({"clean", "noisy"})
    Settings = RTDCSettings
    settings: RTDCSettings
    pseudo: Tensor
    codes: Tensor  # These are the classes' standardised one-hot vectors.

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: RTDCSettings | None = None
    ) -> None:
        super().__init__(network, labels, settings)
        self.head = LabelHead(network, self.num_classes)
        self.register_buffer("pseudo", torch.zeros(labels.mask.shape))
        self.register_buffer("codes", standardised(torch.eye(self.num_classes)), persistent=False)

    @splittable
    def losses(self, batch: Batch, step: Step) -> Losses:
        images, augmentation = self.augmented(batch.images, step)
        noised, sigma = self.add_noise(images, step)
        pseudo, given = self.pseudo[batch.indices], batch.labels.mask.int().argmax(dim=1)
        condition = self.codes[pseudo.argmax(dim=1)]
        stats = {"agreement": (pseudo.argmax(dim=1) == given).float().mean()}
        if step.progress >= self.settings.switch_share:
            denoised = self.denoiser(noised, sigma, condition[:, None], **augmentation)[:, 0]
            return Losses({"generative": denoising_loss(denoised, images, sigma).mean()}, stats)

        # Reverse time: the condition is noise where the image is clear, and the other way round.
        level, (c_skip, _, c_in) = sigma[:, None], preconditioning(sigma[:, None])
        eta = SIGMA_DATA * draws.normal_like(condition, step, step.generator("condition noise"))
        network: Any = self.denoiser.network
        output, features, embedding = network.with_features(
            *network_inputs(noised, sigma),
            (c_in * (eta + level * condition))[:, None],
            **augmentation,
        )
        head = self.head(features, embedding).to(eta.dtype)
        guess = standardised(level * eta / SIGMA_DATA**2 - head / (c_in * SIGMA_DATA))
        denoised = denoised_from(output, noised, sigma)[:, 0]
        terms = {
            "generative": denoising_loss(denoised, images, sigma).mean(),
            "label": (c_skip * (guess - self.codes[given]).square()).mean(),
        }
        return Losses(terms, stats, {"pseudo": guess.detach().lerp(pseudo, self.settings.momentum)})

    def optimisers(self) -> list[torch.optim.Optimizer]:
        trained = [*self.denoiser.parameters(), *self.head.parameters()]
        return [torch.optim.Adam(trained, lr=self.settings.lr, fused=True)]

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        super().after_step(batch, step, losses)
        if "pseudo" in losses.notes:
            store(self.pseudo, batch.indices, losses.notes["pseudo"])

    def denoiser_for(self, use: Literal["sampling", "classifying"]) -> Denoise:
        return lambda noised, sigma, classes: self.teacher(noised, sigma, standardised(classes))
