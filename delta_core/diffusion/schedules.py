"""Noise levels for training, sampling and classification. All are EDM's sigma."""

import math

import torch
from torch import Tensor

from delta_core.diffusion.denoiser import SIGMA_DATA

P_MEAN = -1.2
P_STD = 1.2


def training_sigmas(count: int, generator: torch.Generator) -> Tensor:
    """Draw from EDM's log-normal, which is the w of Eq. 9."""
    return (P_MEAN + P_STD * torch.randn(count, generator=generator)).exp()


def loss_weight(sigma: Tensor) -> Tensor:
    """EDM calls this lambda."""
    return (sigma**2 + SIGMA_DATA**2) / (sigma * SIGMA_DATA) ** 2


def relative_loss_weight(sigma: Tensor) -> Tensor:
    """Divide EDM's loss weight by its value at the median of `training_sigmas`."""
    return loss_weight(sigma) / loss_weight(sigma.new_full((), math.exp(P_MEAN)))


def sampling_sigmas(
    steps: int, sigma_min: float = 0.002, sigma_max: float = 80.0, rho: float = 7.0
) -> Tensor:
    """Return the paper's u(t) (footnote 2; EDM's Eq. 5), descending, with a final 0."""
    if steps < 2:
        raise ValueError(f"the sampler needs at least 2 steps, not {steps}")
    roots = torch.linspace(
        sigma_max ** (1 / rho), sigma_min ** (1 / rho), steps, dtype=torch.double
    )
    return torch.cat([roots**rho, roots.new_zeros(1)])


def equal_tailed_interval(length: float) -> tuple[float, float]:
    """Solve Eq. 15 for the [l, l + length] that leaves equal log-normal mass on both sides.

    Equal tails mean l (l + length) = exp(2 P_MEAN), so no root-finding is needed. Theorem 2 calls
    this the interval of greatest mass, which it is not.
    """
    if not length > 0:
        raise ValueError(f"the interval's length must be positive, not {length}")
    median_squared = math.exp(2 * P_MEAN)
    low = 2 * median_squared / (length + math.sqrt(length**2 + 4 * median_squared))
    return low, low + length


def classifier_sigmas(levels: int, length: float = 6.4, above: float = 0.0) -> Tensor:
    """Cut Eq. 15's interval into slices of equal log-normal mass, and return their middles.

    A plain mean over these levels then estimates Eq. 9's weighted integral (Section 3.4). For a
    noised input, the interval is cut to what lies `above` its level.
    """
    start, end = equal_tailed_interval(length)
    _check_levels(levels, above, end)
    ends = torch.tensor([max(start, above), end], dtype=torch.double)
    low, high = torch.special.ndtr((ends.log() - P_MEAN) / P_STD)
    middles = (torch.arange(levels, dtype=torch.double) + 0.5) / levels
    return (P_MEAN + P_STD * torch.special.ndtri(low + (high - low) * middles)).exp().float()


def uniform_sigmas(
    levels: int, above: float = 0.0, sigma_min: float = 1e-4, sigma_max: float = 3.0
) -> tuple[Tensor, Tensor]:
    """Return Chen et al.'s levels, the inner points of an even grid, and weights that sum to 1.

    A weight is the log-normal's density times EDM's loss weight. They use 124 levels.
    """
    _check_levels(levels, above, sigma_max)
    sigmas = torch.linspace(max(sigma_min, above), sigma_max, levels + 2, dtype=torch.double)[1:-1]
    density = (-((sigmas.log() - P_MEAN) ** 2) / (2 * P_STD**2)).exp() / sigmas
    weights = density * loss_weight(sigmas)
    return sigmas.float(), (weights / weights.sum()).float()


def _check_levels(levels: int, above: float, end: float) -> None:
    if levels < 1:
        raise ValueError(f"the classifier needs at least 1 noise level, not {levels}")
    if not 0 <= above < end:
        raise ValueError(
            f"the input's noise must be at least 0 and below {end:.3g}, where the classifier's "
            f"levels end, not {above}"
        )
