"""The diffusion classifier (Eqs. 8-9): the likeliest class is the one that denoises best."""

import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor

from delta_core.diffusion.denoiser import Denoise, every_class
from delta_core.support.seeding import stream

REFERENCE_SIZE = 196  # A grey 14x14 image has this many values.


def class_errors(denoised: Tensor, images: Tensor) -> Tensor:
    """Compute Eq. 9's h for B x C denoised images, as a mean over pixels in at least float32."""
    dtype = torch.promote_types(images.dtype, torch.float32)
    return (denoised.to(dtype) - images.to(dtype)[:, None]).square().flatten(2).mean(dim=2)


def class_logits(errors: Tensor, kappa: float, log_prior: Tensor | None = None) -> Tensor:
    """Compute Eq. 8 before its softmax. The paper leaves the scale open; `kappa` is that scale."""
    return -kappa * errors if log_prior is None else log_prior - kappa * errors


def size_factor(images: Tensor) -> float:
    """Return how much sharper logits are for images of this size than for the `REFERENCE_SIZE`.

    Independent values would each add evidence. Real ones are correlated, so the root is taken.
    """
    return math.sqrt(math.prod(images.shape[1:]) / REFERENCE_SIZE)


@torch.no_grad()
def classify(
    denoise: Denoise,
    images: Tensor,
    num_classes: int,
    sigmas: Tensor,
    kappa: float,
    seed: int = 0,
    log_prior: Tensor | None = None,
    weights: Tensor | None = None,
    input_sigma: float = 0.0,
) -> Tensor:
    """Compute the B x C logits of Eqs. 8-9, with `weights` on `sigmas`, or else equal ones.

    An image has one noise draw a level, shared by all classes. `images` may already hold noise
    of `input_sigma`.
    """
    conditions = every_class(images, num_classes)
    generators = [own_stream(image, seed) for image in images.cpu()]
    errors = []
    for sigma in sigmas.tolist():
        noised = noised_to(sigma, images, generators, input_sigma)
        denoised = denoise(noised, images.new_full((len(images),), sigma), conditions)
        errors.append(class_errors(denoised, stand_in(images, noised, sigma, input_sigma)))
    each = torch.stack(errors)
    mean = each.mean(dim=0) if weights is None else (weights.to(each)[:, None, None] * each).sum(0)
    return class_logits(mean, kappa, log_prior)


def noised_to(
    sigma: float, images: Tensor, generators: Sequence[torch.Generator], input_sigma: float = 0.0
) -> Tensor:
    """Add the noise that `images` lack for level `sigma`. Each image has its own generator."""
    if input_sigma and sigma <= input_sigma:
        raise ValueError(f"noise level {sigma:.3g} is not above the input's, {input_sigma:.3g}")
    noise = torch.stack([torch.randn(images.shape[1:], generator=g) for g in generators])
    return images + math.sqrt(sigma**2 - input_sigma**2) * noise.to(images)


def stand_in(images: Tensor, noised: Tensor, sigma: float, input_sigma: float) -> Tensor:
    """A noised input hides Eq. 9's x_0, so return x_0 plus a noise independent of `noised`'s.

    On average it adds the same to every class's error. This is Chen et al.'s bound for a noised
    input (EPNDC), in the limit of small steps.
    """
    if not input_sigma:
        return images
    return images - input_sigma**2 / (sigma**2 - input_sigma**2) * (noised - images)


def own_stream(image: Tensor, seed: int) -> torch.Generator:
    """Seed by the pixels, so that an image's logits do not depend on its batch or its place.

    One draw for all images would do that too, but then accuracy swings by points with the seed.
    """
    pixels = (image.float() * 255).round().int().numpy().tobytes()
    return stream(seed, "classify", zlib.crc32(pixels))
