"""Moving and covering the pixels of images in [0, 1]. Lengths scale with the side, from CIFAR's."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.diffusion.denoiser import per_image
from delta_core.support.devices import to_device

CUTOUT_COLOUR = (125 / 255, 123 / 255, 114 / 255)


def flip(images: Tensor, rng: torch.Generator) -> Tensor:
    flipped = to_device(torch.rand(len(images), generator=rng) < 0.5, images.device)
    return torch.where(per_image(flipped, images), images.flip(-1), images)


def padded_crop(
    images: Tensor, rng: torch.Generator, reflect: bool = True, share_of_side: float = 1 / 8
) -> Tensor:
    """Shift by whole pixels, up to `share_of_side`. The default is 4 pixels at 28 and at 32."""
    count, _, height, width = images.shape
    pad = math.ceil(min(height, width) * share_of_side)
    padded = functional.pad(images, [pad] * 4, mode="reflect" if reflect else "constant")
    top, left = to_device(torch.randint(2 * pad + 1, (2, count), generator=rng), images.device)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count, device=images.device), :, top, left]


def resized_crop(images: Tensor, rng: torch.Generator, tries: int = 10) -> Tensor:
    """Crop 20% to 100% of the area, at an aspect of 3:4 to 4:3.

    The first of `tries` that fits is used.
    """
    area, aspect = torch.rand(2, len(images), tries, generator=rng)
    area, aspect = 0.2 + 0.8 * area, (4 / 3) ** (2 * aspect - 1)
    # These are shares of the sides.
    sizes = torch.stack([area * aspect, area / aspect], dim=2).sqrt()
    first = (sizes <= 1).all(dim=2).int().argmax(dim=1)
    size = sizes[torch.arange(len(images)), first].clamp(max=1)
    centre = (1 - size) * (2 * torch.rand(size.shape, generator=rng) - 1)
    matrices = torch.cat([torch.diag_embed(size), centre[:, :, None]], dim=2)
    return _resampled(images, matrices, "bilinear", "border")


def warp(images: Tensor, matrices: Tensor, fill: float) -> Tensor:
    """Each pixel takes the one nearest to where its image's 2 x 3 matrix sends it, as in Pillow.

    An image spans -1 to 1 each way. What comes from outside it is `fill`.
    """
    return _resampled(images - fill, matrices, "nearest", "zeros") + fill


def rotation(degrees: Tensor) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return torch.stack([cos, -sin, 0 * sin, sin, cos, 0 * sin], dim=1).view(-1, 2, 3)


def shear(slope: Tensor, axis: int) -> Tensor:
    """Shear along x (axis 0) or y (axis 1), about the top left corner."""
    matrices = torch.eye(2, 3).repeat(len(slope), 1, 1)
    matrices[:, axis, 1 - axis] = matrices[:, axis, 2] = slope
    return matrices


def translation(share_of_side: Tensor, axis: int) -> Tensor:
    matrices = torch.eye(2, 3).repeat(len(share_of_side), 1, 1)
    matrices[:, axis, 2] = 2 * share_of_side
    return matrices


def cutout(images: Tensor, rng: torch.Generator) -> Tensor:
    """Paint a black square of half the side, centred anywhere and clipped at the border."""
    return images.masked_fill(_squares(images, torch.full((len(images),), 0.5), rng), 0)


def grey_cutout(images: Tensor, rng: torch.Generator) -> Tensor:
    """Paint a grey square of up to half the side, as RandAugment's last step does."""
    covered = _squares(images, 0.5 * torch.rand(len(images), generator=rng), rng)
    colour = torch.tensor(CUTOUT_COLOUR, dtype=images.dtype)
    colour = colour if images.shape[1] == 3 else colour.mean()
    return torch.where(covered, to_device(colour, images.device).view(-1, 1, 1), images)


def _squares(images: Tensor, share_of_side: Tensor, rng: torch.Generator) -> Tensor:
    def inside(length: int) -> Tensor:
        centre = torch.rand(len(images), 1, generator=rng)
        distance = ((torch.arange(length) + 0.5) / length - centre).abs()
        return to_device(distance < share_of_side[:, None] / 2, images.device)

    rows, columns = map(inside, images.shape[2:])
    return rows[:, None, :, None] & columns[:, None, None, :]


def _resampled(images: Tensor, matrices: Tensor, mode: str, padding: str) -> Tensor:
    matrices = to_device(matrices.to(images.dtype), images.device)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, mode, padding, align_corners=False)
