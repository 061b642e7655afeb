"""A step's random changes to its images. Each `purpose` has draws of its own."""

import torch
from torch import Tensor

from delta_core.diffusion.augmentation import augment, describe, draw_augmentation
from delta_core.diffusion.denoiser import per_image
from delta_core.diffusion.schedules import training_sigmas
from delta_core.methods.base import Step
from delta_core.support.devices import to_device


def augmented(
    images: Tensor, step: Step, probability: float | None, purpose: str = "augmentation"
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the images to train on, and keywords that describe their augmentation."""
    if probability is None:
        return images, {}
    rng = step.generator(purpose)
    drawn = step.draw(len(images), lambda count: draw_augmentation(count, probability, rng))
    drawn = to_device(drawn, images.device).to(images.dtype)
    return augment(images, drawn), {"augmentation": describe(drawn)}


def add_noise(
    images: Tensor, step: Step, purpose: str = "noise", scale: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Noise each image at a level of its own (Eq. 1). Return the noised images and the levels."""
    rng = step.generator(purpose)
    sigma = step.draw(len(images), lambda count: scale * training_sigmas(count, rng))
    sigma = to_device(sigma, images.device).to(images.dtype)
    return images + per_image(sigma, images) * normal_like(images, step, rng), sigma


def normal_like(rows: Tensor, step: Step, rng: torch.Generator) -> Tensor:
    noise = step.draw(len(rows), lambda count: torch.randn((count, *rows.shape[1:]), generator=rng))
    return to_device(noise, rows.device).to(rows.dtype)
