"""Other diffusion models in this one's terms (Appendix F.1 and Algorithm 1).

Each is Eq. 1, x_t = alpha x_0 + sigma noise, with its own schedule of (alpha, sigma). Dividing by
alpha gives EDM's form, so an EDM denoiser serves them all.
"""

from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from delta_core.diffusion.denoiser import Denoise, per_image

Prediction: TypeAlias = Literal["score", "x0", "noise", "v"]
Schedule: TypeAlias = tuple[Tensor, Tensor]  # The two are alpha and sigma.


def ddpm_schedule(steps: int = 1000, beta_min: float = 1e-4, beta_max: float = 0.02) -> Schedule:
    """Return DDPM's schedule at each of its steps, with linearly rising betas."""
    if steps < 1 or not 0 < beta_min <= beta_max < 1:
        raise ValueError("DDPM needs at least 1 step, and 0 < beta_min <= beta_max < 1")
    betas = torch.linspace(beta_min, beta_max, steps, dtype=torch.double)
    return _variance_preserving((-betas).log1p().cumsum(dim=0))


def vp_schedule(t: Tensor, beta_min: float = 0.1, beta_max: float = 20.0) -> Schedule:
    """The VP-SDE, at times in [0, 1], is DDPM's limit, with beta(t) = steps x DDPM's beta."""
    return _variance_preserving(-beta_min * t - (beta_max - beta_min) * t**2 / 2)


def smld_schedule(t: Tensor, sigma_min: float = 0.01, sigma_max: float = 50.0) -> Schedule:
    """SMLD's noise rises geometrically over the times in [0, 1]."""
    sigma = sigma_min * (sigma_max / sigma_min) ** t
    return torch.ones_like(sigma), sigma


def ve_schedule(t: Tensor, sigma_min: float = 0.01, sigma_max: float = 50.0) -> Schedule:
    """The VE-SDE's schedule is SMLD's, less the variance that it starts with."""
    alpha, sigma = smld_schedule(t, sigma_min, sigma_max)
    return alpha, ((sigma - sigma_min) * (sigma + sigma_min)).sqrt()


def _variance_preserving(log_alpha_squared: Tensor) -> Schedule:
    return (log_alpha_squared / 2).exp(), (-log_alpha_squared.expm1()).sqrt()


def convert(
    value: Tensor, source: Prediction, target: Prediction, x_t: Tensor, alpha: Tensor, sigma: Tensor
) -> Tensor:
    """Turn one prediction about `x_t` into another, by Algorithm 1 or its inverse.

    `alpha` and `sigma` have one value an image. The score is that of x_t itself. Line 1 as printed
    takes the score of x_t / alpha, and then lacks a factor of 1 / alpha on it.
    """
    for kind in (source, target):
        if kind not in get_args(Prediction):
            raise ValueError(f"a prediction is {', '.join(get_args(Prediction))}, not {kind!r}")
    alpha, sigma = per_image(alpha, x_t).to(x_t), per_image(sigma, x_t).to(x_t)
    if source == "x0":
        x0, noise = value, (x_t - alpha * value) / sigma
    elif source == "v":
        variance = alpha**2 + sigma**2  # It is 1 only where the schedule preserves variance.
        x0, noise = (
            (alpha * x_t - sigma * value) / variance,
            (sigma * x_t + alpha * value) / variance,
        )
    else:
        noise = value if source == "noise" else -sigma * value
        x0 = (x_t - sigma * noise) / alpha
    return {"x0": x0, "noise": noise, "score": -noise / sigma, "v": alpha * noise - sigma * x0}[
        target
    ]


def predict(
    denoise: Denoise,
    target: Prediction,
    x_t: Tensor,
    alpha: Tensor,
    sigma: Tensor,
    condition: Tensor,
) -> Tensor:
    """Use an EDM denoiser to predict what a model of any schedule would (Algorithm 1).

    `alpha` and `sigma` have one value an image, and `condition` one row.
    """
    alpha, sigma = alpha.to(x_t), sigma.to(x_t)
    x0 = denoise(x_t / per_image(alpha, x_t), sigma / alpha, condition[:, None])[:, 0]
    return convert(x0, "x0", target, x_t, alpha, sigma)
