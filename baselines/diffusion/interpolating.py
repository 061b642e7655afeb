"""A diffusion whose mean moves from the image x0 towards a condition y (Lu et al., 2022).

The docstring of `cond_prior` lists where the formulas of Beckham's report differ from these.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Process:
    """Each field holds a float64 for t = 1..T, so index t - 1 is step t."""

    alpha_bar: Tensor
    m: Tensor
    variance: Tensor  # This is delta_t, the variance of x_t given x0 and y.
    step_variance: Tensor  # This is delta_{t|t-1}, that of x_t given x_{t-1} and y.
    reverse_variance: Tensor  # This is delta-tilde_t.
    of_x: Tensor  # The reverse mean is of_x x_t + of_y y - of_noise epsilon.
    of_y: Tensor
    of_noise: Tensor


def make_process(beta: Tensor, m: Tensor) -> Process:
    """With m = 0 it is DDPM. A schedule that is no diffusion is refused."""
    alpha, m = 1 - beta.double(), m.double()
    alpha_bar = alpha.cumprod(dim=0)
    variance = 1 - alpha_bar - m**2 * alpha_bar
    _require(variance > 0, "the variance 1 - alpha_bar - m^2 alpha_bar", variance)
    _require(m[:-1] < 1, "the image's weight 1 - m", 1 - m)
    alpha_bar_before, m_before, before = _earlier(alpha_bar, 1), _earlier(m), _earlier(variance)
    rho = (1 - m) / (1 - m_before)
    step_variance = variance - rho**2 * alpha * before
    _require(step_variance > 0, "the variance of a single step", step_variance)
    of_estimate = (1 - m_before) * step_variance / (variance * alpha.sqrt())
    return Process(
        alpha_bar,
        m,
        variance,
        step_variance,
        reverse_variance=step_variance * before / variance,
        of_x=rho * alpha.sqrt() * before / variance + of_estimate,
        of_y=(m_before - m * rho * alpha * before / variance) * alpha_bar_before.sqrt(),
        of_noise=of_estimate * (1 - alpha_bar).sqrt(),
    )


def diffuse(
    images: Tensor, y: Tensor, noise: Tensor, alpha_bar: Tensor, m: Tensor, variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Return x_t, and the target epsilon* = (x_t - sqrt(alpha_bar) x0) / sqrt(1 - alpha_bar)."""
    offset = m * alpha_bar.sqrt() * (y - images) + variance.sqrt() * noise
    return alpha_bar.sqrt() * images + offset, offset / (1 - alpha_bar).sqrt()


def reverse(
    process: Process, epsilon: Callable[[Tensor, int], Tensor], y: Tensor, noises: Iterator[Tensor]
) -> Iterator[Tensor]:
    """Yield x_T, x_{T-1}, ..., x_0. `epsilon` gets x_t and t, and `noises` has T unit draws."""
    p = process
    x = float(p.m[-1] * p.alpha_bar[-1].sqrt()) * y + float(p.variance[-1].sqrt()) * next(noises)
    yield x
    steps = torch.stack([p.of_x, p.of_y, p.of_noise, p.reverse_variance.sqrt()], dim=1).tolist()
    for t, (of_x, of_y, of_noise, spread) in reversed(list(enumerate(steps, start=1))):
        x = of_x * x + of_y * y - of_noise * epsilon(x, t)
        if t > 1:
            x = x + spread * next(noises)
        yield x


def _earlier(values: Tensor, first: float = 0) -> Tensor:
    return torch.cat([values.new_full((1,), first), values[:-1]])


def _require(holds: Tensor, what: str, values: Tensor) -> None:
    if not holds.all():
        index = int((~holds).nonzero()[0])
        raise ValueError(
            f"{what} is {values[index]:.3g} at t={index + 1}, and must be positive: m grows too "
            "fast for this noise. Lower tau, or raise timesteps or last_beta."
        )
