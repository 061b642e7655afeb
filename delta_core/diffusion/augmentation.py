"""EDM's geometric augmentation (Karras et al. 2022, Appendix F.2).

What was done to an image is an input of the network, and that input is zero when it samples. So
the transformed images teach it without leaking into its samples.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.support.devices import autocasting, to_device

AUGMENTATION_INPUTS = 9
STRETCH_OCTAVES = 0.2
SHIFT_SHARE = 0.125
# This is the low-pass filter of Daubechies' 12-tap symlet. It is orthogonal, so doubling an image
# with it and halving it again gives the image back.
SYM6 = (
    *(0.015404109327027373, 0.0034907120842174702, -0.11799011114819057, -0.048311742585633),
    *(0.4910559419267466, 0.787641141030194, 0.3379294217276218, -0.07263752278646252),
    *(-0.021060292512300564, 0.04472490177066578, 0.0017677118642428036, -0.007800708325034148),
)
# Its centre of mass is off its middle by this much, which would show as a shift after a rotation.
SYM6_LAG_PIXELS = sum((5.5 - index) * tap for index, tap in enumerate(SYM6)) / sum(SYM6) / 2


def draw_augmentation(count: int, probability: float, generator: torch.Generator) -> Tensor:
    """Draw count x 8 values: mirror, flip, scale, rotation, stretch, its axis, and two shifts.

    Half of all images are mirrored. Each other transform applies with `probability`.
    """

    def coin(chance: float) -> Tensor:
        return (torch.rand(count, generator=generator) < chance).float()

    def normal() -> Tensor:
        return torch.randn(count, generator=generator)

    def angle() -> Tensor:
        return math.pi * (2 * torch.rand(count, generator=generator) - 1)

    flips = [coin(0.5), coin(probability) * coin(0.5)]
    scale, turn = coin(probability) * normal(), coin(probability) * angle()
    stretch, axis, shifted = coin(probability) * normal(), coin(0.5) * angle(), coin(probability)
    shifts = [shifted * normal(), shifted * normal()]
    return torch.stack([*flips, scale, turn, stretch, axis, *shifts], dim=1)


def describe(drawn: Tensor) -> Tensor:
    """Turn the draws into the network's B x 9 inputs, which are zero where nothing was done."""
    mirror, flip, scale, turn, stretch, axis, x, y = drawn.unbind(dim=1)
    turns = [turn.cos() - 1, turn.sin(), stretch * axis.cos(), stretch * axis.sin()]
    return torch.stack([mirror, flip, scale, *turns, x, y], dim=1)


def augment(images: Tensor, drawn: Tensor) -> Tensor:
    """Apply a row of `draw_augmentation` to each of B x channels x height x width images."""
    with autocasting(images.device, None):
        mirror, flip = drawn[:, :2, None, None, None].bool().unbind(dim=1)
        images = torch.where(mirror, images.flip(-1), images)
        images = torch.where(flip, images.flip(-2), images)
        return _warp(images, drawn)


def _sources(points: Tensor, drawn: Tensor, size: tuple[int, int]) -> Tensor:
    """Undo the warp, to find where each output point is read. A point is x + iy from the centre."""
    scale, turn, stretch, axis, x, y = drawn[:, 2:, None, None].unbind(dim=1)
    points = points - SHIFT_SHARE * torch.complex(size[1] * x, size[0] * y)
    direction, factor = torch.polar(torch.ones_like(axis), axis), 2 ** (STRETCH_OCTAVES * stretch)
    along = points * direction.conj()
    points = torch.complex(along.real / factor, along.imag * factor) * direction
    return points * torch.polar(2 ** (-STRETCH_OCTAVES * scale), -turn)


def _warp(images: Tensor, drawn: Tensor) -> Tensor:
    """Warp the images at twice their size, since at their own bilinear sampling would blur them."""
    count, channels, height, width = images.shape
    taps = to_device(torch.tensor(SYM6, dtype=images.dtype), images.device)
    kernel, margin = torch.outer(taps, taps)[None, None], len(SYM6) // 2 - 1
    # The reflection is the widest possible, since sizing it would make the host wait for a GPU.
    planes = functional.pad(images, (width - 1, width - 1, height - 1, height - 1), mode="reflect")
    doubled = functional.conv_transpose2d(
        planes.flatten(0, 1)[:, None], kernel, stride=2, padding=margin
    )

    def positions(side: int) -> Tensor:
        steps = torch.arange(2 * (side + margin), dtype=images.dtype, device=images.device)
        return (steps + 0.5 - side - margin) / 2 + SYM6_LAG_PIXELS

    y, x = torch.meshgrid(positions(height), positions(width), indexing="ij")
    sources = _sources(torch.complex(x, y), drawn, (height, width))
    sources = sources - SYM6_LAG_PIXELS * (1 + 1j)
    grid = torch.stack([sources.real / planes.shape[3], sources.imag / planes.shape[2]], dim=-1)
    doubled = doubled.reshape(count, channels, *doubled.shape[2:])
    warped = functional.grid_sample(doubled, 2 * grid, align_corners=False)
    return functional.conv2d(warped.flatten(0, 1)[:, None], kernel, stride=2).reshape(images.shape)
