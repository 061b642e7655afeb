"""SBDC (Cong et al., 2025): naive training, and a discriminator that corrects the sampler.

It reuses the denoiser of a finished `naive` cell with the same settings and precision, if there is
one. It departs from the released code in two ways:

- The sieve is the profile's Wide-ResNet, and the blended pairs are random. The release's example
  uses CLIP for both, but no other method in Table 2 has pretrained weights.
- The discriminator is given sigma when sampling, as in its training. The release gives it another
  time variable.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from baselines.diffusion.discriminator import Discriminator
from baselines.diffusion.sieve import Sieve
from baselines.diffusion.staged import Staged
from delta_core import Batch, DiffusionSettings, Naive, Stage, WeakLabels
from delta_core.diffusion.denoiser import Denoise, per_image


@dataclass(frozen=True, kw_only=True)
class SBDCSettings(DiffusionSettings):
    guidance: float = 0.9
    least_sigma: float = 1.5
    most_sigma: float = 50.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, math.inf, "guidance", "least_sigma")
        self.require_between(self.least_sigma, math.inf, "most_sigma")


class SBDC(Staged, Naive):
    takes = frozenset({"clean", "noisy"})
    Settings = SBDCSettings
    settings: SBDCSettings

    def __init__(
        self,
        network: nn.Module,
        labels: WeakLabels,
        settings: SBDCSettings | None = None,
        *,
        sieve: Stage,
        discriminator: Stage,
    ) -> None:
        stages = {"sieve": sieve, "discriminator": discriminator}
        super().__init__(network, labels, settings, stages)
        self.helper("sieve", Sieve)
        self.helper("discriminator", Discriminator)

    @property
    def discriminator(self) -> Discriminator:
        return self.helper("discriminator", Discriminator)

    def after_stage(self, name: str, everything: Iterable[Batch]) -> None:
        super().after_stage(name, everything)
        if name == "sieve":
            for batch in everything:
                self.discriminator.clean[batch.indices] = self.helper(name, Sieve).is_clean(batch)

    def denoiser_for(self, use: Literal["sampling", "classifying"]) -> Denoise:
        plain = super().denoiser_for(use)
        return self._corrected if use == "sampling" else plain

    def _corrected(self, noised: Tensor, sigma: Tensor, conditions: Tensor) -> Tensor:
        """Add w sigma^2 / sqrt(1 + sigma^2) x the log odds' gradient to D, inside the gate."""
        s, denoised = self.settings, self.teacher(noised, sigma, conditions)
        inside = (s.least_sigma <= sigma) & (sigma <= s.most_sigma)
        if not inside.any():
            return denoised
        each = [
            self.discriminator.log_odds_gradient(noised, sigma, x) for x in conditions.unbind(1)
        ]
        scale = inside * s.guidance * sigma**2 / (1 + sigma**2).sqrt()
        return denoised + per_image(scale, denoised) * torch.stack(each, dim=1)

    def evaluated_tensors(self) -> dict[str, Tensor]:
        network = self.discriminator.network
        return super().evaluated_tensors() | network.state_dict(prefix="discriminator.")
