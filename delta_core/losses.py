"""The loss terms. Each returns one value an image."""

import torch
from torch import Tensor

from delta_core.diffusion.schedules import loss_weight

__all__ = ["classification_loss", "denoising_loss", "loss_weight", "mixture_loss"]


def denoising_loss(denoised: Tensor, images: Tensor, sigma: Tensor) -> Tensor:
    """Eqs. 2 and 17 in EDM's form: the weighted squared error, as a mean over pixels."""
    return loss_weight(sigma) * (denoised - images).square().flatten(1).mean(dim=1)


def mixture_loss(denoised: Tensor, weights: Tensor, images: Tensor, sigma: Tensor) -> Tensor:
    """Eq. 6: the loss of the weighted sum of B x C denoised images, not a weighted sum of losses.

    A score is affine in its denoised image and the weights sum to 1, so this mixes the scores.
    """
    # Multiply and sum rather than einsum, which autocast would run in half precision.
    mixture = (weights.detach()[:, :, None] * denoised.flatten(2)).sum(dim=1)
    return denoising_loss(mixture.reshape(images.shape), images, sigma)


def classification_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Eq. 10. With Eq. 11's signed target it can be negative, as ELR's loss can."""
    return -(target.detach() * torch.log_softmax(logits, dim=1)).sum(dim=1)
