"""The half of a renderer that draws. An export copies this file, and the files that it imports."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from baselines.pretrained.feature_guide import FeatureGuide
from baselines.pretrained.noised_images import LEAST_SIGMA
from delta_core.data.spaces import Projection
from delta_core.diffusion.classifier import own_stream
from delta_core.diffusion.denoiser import Denoise
from delta_core.diffusion.sampler import sample_ipndm
from delta_core.diffusion.schedules import sampling_sigmas
from delta_core.support.checks import CheckedSettings

CONDITION_RMS = 0.25
UNGUIDED_SIGMAS = 0.02, 40.0
# A guide starts lower, takes ancestral steps down to the second level, and then two plain ones.
GUIDED_SIGMAS, PLAIN_SIGMAS = (6.0, 0.45), (0.2, 0.08)
CHURN = 1.5  # A guided step keeps (next sigma / sigma)^CHURN of its noise. DDPM's is 1.


@dataclass(frozen=True, kw_only=True)
class PaintingSettings(CheckedSettings):
    """The renderers' files explain these."""

    sampler_steps: int = 9
    guidance: float = 1.0
    guide_weight: float = 10.0
    guide_share: float = 0.06

    def __post_init__(self) -> None:
        self.require_between(4, math.inf, "sampler_steps")
        self.require_between(0, math.inf, "guidance", "guide_weight")
        self.require_between(0, 1, "guide_share")


class Painter(nn.Module):
    """It draws images of `shape`, or an autoencoder's latents, for an encoder's features."""

    mean: Tensor
    basis: Tensor
    scale: Tensor

    def __init__(
        self,
        guide: FeatureGuide | None,
        shape: tuple[int, ...],
        settings: PaintingSettings,
        basis_shape: tuple[int, int],
    ) -> None:
        super().__init__()
        self.guide, self.shape, self.settings = guide, shape, settings
        self.register_buffer("mean", torch.zeros(basis_shape[0]))
        self.register_buffer("basis", torch.zeros(basis_shape))
        self.register_buffer("scale", torch.zeros(()))

    def conditions(self, features: Tensor) -> Tensor:
        return Projection(self.mean, self.basis, self.scale).encode(features).flatten(1)

    @torch.no_grad()
    def forward(self, denoise: Denoise, features: Tensor, keys: Tensor) -> Tensor:
        """A row of `keys` holds any numbers, which seed all of that image's noise."""
        s, wanted = self.settings, self.conditions(features)
        streams = [own_stream(key, 0) for key in keys.cpu()]

        def noise() -> Tensor:
            return torch.stack([torch.randn(self.shape, generator=g) for g in streams]).to(wanted)

        parts = partial(_denoised, denoise, wanted, s.guidance)
        if self.guide is None:
            sigmas = sampling_sigmas(s.sampler_steps, *UNGUIDED_SIGMAS)
            return sample_ipndm(parts, float(sigmas[0]) * noise(), sigmas)
        first, last = map(math.log10, GUIDED_SIGMAS)
        levels = [*torch.logspace(first, last, s.sampler_steps - 2).tolist(), *PLAIN_SIGMAS, 0.0]
        x = levels[0] * noise()
        for sigma, sigma_next in pairwise(levels):
            denoised, kept = torch.add(*parts(x, sigma)), 1.0
            if sigma >= LEAST_SIGMA:
                kept = (sigma_next / sigma) ** CHURN
            if sigma >= LEAST_SIGMA and s.guide_weight:
                uphill = self.guide(x, x.new_full((len(x),), sigma), wanted, s.guide_share)
                denoised = denoised + s.guide_weight * sigma**2 * uphill
            denoised, new = denoised.clamp(-1, 1), math.sqrt(1 - kept**2) * noise()
            x = denoised + sigma_next * (kept * (x - denoised) / sigma + new)
        return x


def _denoised(
    denoise: Denoise, wanted: Tensor, weight: float, x: Tensor, sigma: float
) -> tuple[Tensor, Tensor]:
    """Return D, and what classifier-free guidance adds. A condition of zeros is none."""
    level = x.new_full((len(x),), sigma)
    if weight == 1:
        return denoise(x, level, wanted[:, None])[:, 0], x.new_zeros(())
    both = denoise(x, level, torch.stack([wanted, torch.zeros_like(wanted)], dim=1))
    return both[:, 0], (weight - 1) * (both[:, 0] - both[:, 1])
