"""What the helpers that learn from noised images share: EDM's noise, augmentation and Adam."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from delta_core import Method, Step, WeakLabels
from delta_core.diffusion.denoiser import network_inputs
from delta_core.methods import draws
from delta_core.methods.diffusion import accept_augmentation, trapezoid
from delta_core.support.checks import CheckedSettings


@dataclass(frozen=True, kw_only=True)
class NoiseLevelSettings(CheckedSettings):
    lr: float = 1e-3
    lr_ramp_share: float = 0.05
    lr_decay_share: float = 0.0
    augment: float | None = None

    def __post_init__(self) -> None:
        self.require_positive("lr")
        self.require_between(0, 1, "lr_ramp_share", "lr_decay_share")
        self.require_probability_or_none("augment")


class NoiseLevelHelper(Method):
    takes = frozenset({"clean", "noisy"})
    Settings: ClassVar[type] = NoiseLevelSettings

    def __init__(
        self, network: nn.Module, labels: WeakLabels, settings: NoiseLevelSettings | None = None
    ) -> None:
        super().__init__(labels)
        self.settings: NoiseLevelSettings = settings or self.Settings()
        self.network = network
        if self.settings.augment is not None:
            accept_augmentation(network)
        self.set_up(labels)

    def set_up(self, labels: WeakLabels) -> None:
        """Add further parameters and buffers."""

    def logits(
        self, noised: Tensor, sigma: Tensor, labels: Tensor | None = None, **augmentation: Tensor
    ) -> Tensor:
        return self.network(*network_inputs(noised, sigma), labels, **augmentation).to(noised.dtype)

    def training_logits(self, images: Tensor, step: Step, labels: Tensor | None = None) -> Tensor:
        # Not the denoiser's draws, or that would later ask about the very inputs learnt here.
        images, augmentation = draws.augmented(
            images, step, self.settings.augment, "helper's augmentation"
        )
        return self.logits(*draws.add_noise(images, step, "helper's noise"), labels, **augmentation)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), lr=self.settings.lr, fused=True)]

    def learning_rates(self, step: Step) -> list[float]:
        s = self.settings
        return [s.lr * trapezoid(step, s.lr_ramp_share, s.lr_decay_share)]
