"""Deterministic samplers of the probability-flow ODE."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from delta_core.diffusion.denoiser import Denoise
from delta_core.diffusion.guidance import guided
from delta_core.diffusion.schedules import sampling_sigmas

SAMPLERS = ("heun", "ipndm")
# These are the Adams-Bashforth weights of the latest slopes, newest first.
IPNDM_WEIGHTS = ((1,), (3, -1), (23, -16, 5), (55, -59, 37, -9))


def sample_with(
    denoise: Denoise,
    noise: Tensor,
    conditions: Tensor,
    log_prior: Tensor,
    sampler: str,
    steps: int,
    guidance: float = 1.0,
    interval: tuple[float, float] | None = None,
    clamp: bool = True,
) -> Tensor:
    """Sample from unit `noise`, by one of `SAMPLERS`. A `guidance` of 1 is none.

    With an `interval`, only the noise levels inside it are guided (Kynkaanniemi et al. 2024).
    """
    sigmas, (low, high) = sampling_sigmas(steps), interval or (0, math.inf)

    def parts(x: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        level = x.new_full((len(x),), sigma)
        if guidance != 1 and low <= sigma <= high:
            return guided(denoise, x, level, conditions, log_prior, guidance)
        return denoise(x, level, conditions[:, None])[:, 0], x.new_zeros(())

    def whole(x: Tensor, sigma: Tensor, _: Tensor) -> Tensor:
        return torch.add(*parts(x, float(sigma[0])))[:, None]

    if sampler == "heun":
        images = sample_heun(denoise if guidance == 1 else whole, noise, conditions, sigmas)
    elif sampler == "ipndm":
        images = sample_ipndm(parts, float(sigmas[0]) * noise, sigmas)
    else:
        raise ValueError(f"sampler is {' or '.join(SAMPLERS)}, not {sampler}")
    return images.clamp(-1, 1) if clamp else images


@torch.no_grad()
def sample_heun(denoise: Denoise, noise: Tensor, conditions: Tensor, sigmas: Tensor) -> Tensor:
    """Carry unit `noise` down `sigmas` by EDM's Algorithm 1 (Karras et al. 2022).

    `conditions` has a row an image. N steps cost 2N - 1 passes.
    """

    def slope(x: Tensor, sigma: float) -> Tensor:
        denoised = denoise(x.to(noise.dtype), noise.new_full((len(x),), sigma), conditions[:, None])
        return (x - denoised[:, 0]) / sigma

    levels = sigmas.tolist()
    x = (noise.float() if noise.is_mps else noise.double()) * levels[0]  # MPS has no float64.
    for sigma, sigma_next in pairwise(levels):
        d = slope(x, sigma)
        if sigma_next > 0:
            d = (d + slope(x + (sigma_next - sigma) * d, sigma_next)) / 2
        x = x + (sigma_next - sigma) * d
    return x.to(noise.dtype)


@torch.no_grad()
def sample_ipndm(
    denoise: Callable[[Tensor, float], tuple[Tensor, Tensor]], x: Tensor, sigmas: Tensor
) -> Tensor:
    """Carry `x` down `sigmas` by iPNDM (Zhang and Chen 2023). N steps cost N passes.

    `denoise` gives D, and a guidance term to add to it. That changes too abruptly to be
    extrapolated, so it takes Euler's step.
    """
    slopes: list[Tensor] = []
    for sigma, sigma_next in pairwise(sigmas.tolist()):
        denoised, guidance = denoise(x, sigma)
        slopes = [(x - denoised) / sigma, *slopes[: 3 if sigma_next > 0 else 0]]
        weights = IPNDM_WEIGHTS[len(slopes) - 1]
        slope = sum(weight * d for weight, d in zip(weights, slopes, strict=True)) / sum(weights)
        x = x + (sigma_next - sigma) * (slope - guidance / sigma)
    return x
