"""EDM's preconditioning (Karras et al. 2022, Table 1) around any network."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn

SIGMA_DATA = 0.5

# It takes B noised images, B sigmas and B x K x C conditions, and gives B x K denoised images.
# Asking for K conditions at once lets a network share dropout masks and class-blind work.
Denoise: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]


def preconditioning(sigma: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (c_skip, c_out, c_in), for pixels in [-1, 1]."""
    c_in = (sigma**2 + SIGMA_DATA**2).rsqrt()
    return (SIGMA_DATA * c_in) ** 2, sigma * SIGMA_DATA * c_in, c_in


class Denoiser(nn.Module):
    """D(x; sigma, y) = c_skip x + c_out F(c_in x, c_noise, y). F has the shapes of `Denoise`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, noised: Tensor, sigma: Tensor, conditions: Tensor, **extras: Tensor
    ) -> Tensor:
        """`extras` are whatever else the network takes, such as an image's augmentation."""
        output = self.network(*network_inputs(noised, sigma), conditions, **extras)
        return denoised_from(output, noised, sigma)


def network_inputs(noised: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """Return (c_in x, c_noise)."""
    return preconditioning(per_image(sigma, noised))[2] * noised, sigma.log() / 4


def denoised_from(output: Tensor, noised: Tensor, sigma: Tensor) -> Tensor:
    c_skip, c_out, _ = preconditioning(per_image(sigma, noised))
    # The sum is in the input's precision, since classes differ by less than bfloat16 resolves.
    return torch.addcmul((c_skip * noised)[:, None], c_out[:, None], output.to(noised.dtype))


def per_image(values: Tensor, images: Tensor) -> Tensor:
    """Shape one value an image so that it broadcasts over that image's pixels."""
    return values.reshape(-1, *[1] * (images.ndim - 1))


def every_class(images: Tensor, num_classes: int) -> Tensor:
    """Return the B x C x C conditions that ask for each image under each class."""
    eye = torch.eye(num_classes, dtype=images.dtype, device=images.device)
    return eye.expand(len(images), -1, -1)
