"""The diffusion classifier (Eqs. 8-9): the likeliest class is the one that denoises best."""

import zlib

import torch
from torch import Tensor

from delta_core.denoiser import Denoise, every_class
from delta_core.seeding import stream


def class_errors(denoised: Tensor, images: Tensor) -> Tensor:
    """Eq. 9's h for B x C denoised images, as a mean over pixels and in at least float32."""
    dtype = torch.promote_types(images.dtype, torch.float32)
    return (denoised.to(dtype) - images.to(dtype)[:, None]).square().flatten(2).mean(dim=2)


def class_logits(errors: Tensor, kappa: float, log_prior: Tensor | None = None) -> Tensor:
    """Eq. 8 before its softmax. The paper leaves the scale open; `kappa` is that scale."""
    return -kappa * errors if log_prior is None else log_prior - kappa * errors


@torch.no_grad()
def classify(
    denoise: Denoise,
    images: Tensor,
    num_classes: int,
    sigmas: Tensor,
    kappa: float,
    seed: int = 0,
    log_prior: Tensor | None = None,
) -> Tensor:
    """Eqs. 8-9: B x C logits for clean images, with equal weight on each of `sigmas`.

    An image has one noise draw a level, shared by all classes.
    """
    conditions = every_class(images, num_classes)
    generators = [_own_stream(image, seed) for image in images.cpu()]
    errors = []
    for sigma in sigmas.tolist():
        noise = torch.stack([torch.randn(images.shape[1:], generator=g) for g in generators])
        noised = images + sigma * noise.to(images)
        denoised = denoise(noised, images.new_full((len(images),), sigma), conditions)
        errors.append(class_errors(denoised, images))
    return class_logits(torch.stack(errors).mean(dim=0), kappa, log_prior)


def _own_stream(image: Tensor, seed: int) -> torch.Generator:
    """Keyed by the pixels, so that an image's logits do not depend on its batch or its place.

    One draw for all images would do that too, but then accuracy swings by points with the seed.
    """
    pixels = (image.float() * 255).round().int().numpy().tobytes()
    return stream(seed, "classify", zlib.crc32(pixels))
