"""Guidance for a model that has no unconditional mode, from its denoised image for every class."""

from torch import Tensor

from delta_core.diffusion.denoiser import Denoise, every_class, per_image


def guided(
    denoise: Denoise,
    noised: Tensor,
    sigma: Tensor,
    conditions: Tensor,
    log_prior: Tensor,
    weight: float,
) -> tuple[Tensor, Tensor]:
    """Return D_class, and what guidance adds: (w - 1) (D_class - D_uncond) (Ho and Salimans 2022).

    D_uncond is the mixture of every class's D. `conditions` has a row an image.
    """
    each = denoise(noised, sigma, every_class(noised, len(log_prior))).flatten(2)
    weights = conditions, class_posterior(each, noised, sigma, log_prior)
    of_class, unconditional = ((x[:, None] @ each).reshape(noised.shape) for x in weights)
    return of_class, (weight - 1) * (of_class - unconditional)


def class_posterior(each: Tensor, noised: Tensor, sigma: Tensor, log_prior: Tensor) -> Tensor:
    """Estimate p(y | x, sigma) from the B x C x pixels denoised images.

    Eq. 8 needs the clean image, which a sampler lacks. This takes x to be a class's denoised image
    plus the noise, which is exact when the noise is large against the spread within a class.
    """
    squares = (each - noised.flatten(1)[:, None]).square().sum(dim=2)
    return (log_prior - squares / (2 * per_image(sigma, squares) ** 2)).softmax(dim=1)
