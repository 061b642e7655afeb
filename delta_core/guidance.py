"""Guidance for a model that has no unconditional mode, from its denoised image for every class."""

from torch import Tensor

from delta_core.denoiser import Denoise, every_class, per_image


def guided(
    denoise: Denoise,
    log_prior: Tensor,
    weight: float,
    interval: tuple[float, float] | None = None,
) -> Denoise:
    """D_uncond + w (D_class - D_uncond) (Ho and Salimans 2022), so a `weight` of 1 is none.

    With an `interval`, only the noise levels inside it are guided (Kynkaanniemi et al. 2024). As in
    a sampler, all images of a call must be at one level.
    """

    def call(noised: Tensor, sigma: Tensor, conditions: Tensor) -> Tensor:
        if interval and not interval[0] <= float(sigma[0]) <= interval[1]:
            return denoise(noised, sigma, conditions)
        each = denoise(noised, sigma, every_class(noised, len(log_prior))).flatten(2)
        unconditional = class_posterior(each, noised, sigma, log_prior)[:, None] @ each
        return unconditional.lerp(conditions @ each, weight).unflatten(2, noised.shape[1:])

    return call if weight != 1 else denoise


def class_posterior(each: Tensor, noised: Tensor, sigma: Tensor, log_prior: Tensor) -> Tensor:
    """p(y | x, sigma), from the B x C x pixels denoised images.

    Eq. 8 needs the clean image, which a sampler lacks. This takes x to be a class's denoised image
    plus the noise, which is exact when the noise is large against the spread within a class.
    """
    squares = (each - noised.flatten(1)[:, None]).square().sum(dim=2)
    return (log_prior - squares / (2 * per_image(sigma, squares) ** 2)).softmax(dim=1)
