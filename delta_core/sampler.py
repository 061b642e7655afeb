"""EDM's deterministic second-order sampler (Karras et al. 2022, Algorithm 1)."""

from itertools import pairwise

import torch
from torch import Tensor

from delta_core.denoiser import Denoise


@torch.no_grad()
def sample_heun(denoise: Denoise, noise: Tensor, conditions: Tensor, sigmas: Tensor) -> Tensor:
    """Carry unit `noise` down `sigmas`, one row of `conditions` an image. N steps cost 2N - 1."""

    def slope(x: Tensor, sigma: float) -> Tensor:
        denoised = denoise(x.to(noise.dtype), noise.new_full((len(x),), sigma), conditions[:, None])
        return (x - denoised[:, 0]) / sigma

    levels = sigmas.tolist()
    x = noise.double() * levels[0]
    for sigma, sigma_next in pairwise(levels):
        d = slope(x, sigma)
        if sigma_next > 0:
            d = (d + slope(x + (sigma_next - sigma) * d, sigma_next)) / 2
        x = x + (sigma_next - sigma) * d
    return x.to(noise.dtype)
