"""Pillow's colour operations on grey or RGB images in [0, 1], with a strength for each image.

A strength has the shape B x 1 x 1 x 1. torchvision's own take one for the whole batch.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision


def grey(images: Tensor) -> Tensor:
    return vision.rgb_to_grayscale(images).expand_as(images)


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (factor * images).clamp(0, 1)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images), images, factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images).mean(dim=(1, 2, 3), keepdim=True), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    """Pillow's kernel is 1/13 around a centre of 5/13. torchvision would copy it from the host."""
    blurred = images.clone()
    if min(images.shape[2:]) > 2:
        inner = blurred[:, :, 1:-1, 1:-1]
        inner.mul_(4 / 13).add_(functional.avg_pool2d(images, 3, stride=1), alpha=9 / 13)
    return _blend(blurred, images, factor)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    """Keep the highest `bits` of each value's eight. A fraction is rounded down."""
    level = 2 ** (8 - bits.floor())
    return ((255 * images).round() / level).floor() * level / 255


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= threshold, 1 - images, images)


def equalize(images: Tensor) -> Tensor:
    return vision.equalize((255 * images).round().to(torch.uint8)).to(images.dtype) / 255


def hue(images: Tensor, turns: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images
    value, brightest = images.max(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    lean = (images.roll(-1, dims=1) - images.roll(1, dims=1)).gather(1, brightest)
    sixths = 2 * brightest + lean / chroma.clamp(min=1e-12) + 6 * turns
    sector = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1) % 6
    return value - chroma * torch.minimum(sector, 4 - sector).clamp(0, 1)


def _blend(at_zero: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(at_zero, images, factor).clamp(0, 1)
