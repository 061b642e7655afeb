"""Winograd's 3x3 convolution F(4x4, 3x3) (Lavin and Gray, 2016), for float32 on a CPU.

A 6x6 patch gives a tile of 4x4 outputs with 36 products in place of 144. cuDNN does this by itself
on a GPU, but torch's CPU kernels do not, and the paper's network spends most of its time in them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional, grad

TILE, PATCH = 4, 6
# With infinity, where the polynomials are evaluated. These round less than 0, 1, -1, 2 and -2.
POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)
# Below either, the transforms cost more than the products save. The first is inputs x outputs.
LEAST_KERNELS, LEAST_TILES = 128 * 256, 64
TILES_AT_ONCE = 256  # so that the transformed patches stay in the cache


def _powers(count: int) -> Tensor:
    """Takes a polynomial's `count` coefficients to its values, along both axes of a square."""
    rows = [[point**n for n in range(count)] for point in POINTS] + [[0.0] * (count - 1) + [1.0]]
    along_one = torch.tensor(rows, dtype=torch.double, device="cpu")
    return torch.kron(along_one, along_one)


# The paper's G, A and B^T, for flattened squares.
OF_KERNEL, OF_TILE = _powers(3).float(), _powers(TILE).float()
OF_PATCH = _powers(PATCH).inverse().T.contiguous().float()


class Conv3x3(nn.Conv2d):
    """It takes Winograd's way where that is faster, which changes only the rounding."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        wide = self.in_channels * self.out_channels >= LEAST_KERNELS
        if wide and _runs_as_written() and _suits(input):
            return _Winograd.apply(input, self.weight, self.bias)
        return super().forward(input)


def _runs_as_written() -> bool:
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
    )


def _suits(images: Tensor) -> bool:
    count, _, height, width = images.shape
    tiled = height % TILE == width % TILE == 0 and count * height * width >= LEAST_TILES * TILE**2
    return tiled and images.is_cpu and images.dtype == torch.float32


class _Winograd(torch.autograd.Function):
    """It keeps no more for the backward pass than the ordinary convolution does."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(images, weight)
        return _convolved(images, _kernels(weight, OF_KERNEL).mT).add_(bias[:, None, None])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (images, weight), (gradient,) = ctx.saved_tensors, gradients
        of_bias = gradient.sum(dim=(0, 2, 3))
        if torch.is_grad_enabled():  # for a second derivative, which cannot follow writes in place
            of_images = grad.conv2d_input(images.shape, weight, gradient, padding=1)
            of_weight = grad.conv2d_weight(images, weight.shape, gradient, padding=1)
            return of_images, of_weight, of_bias
        of_images = _convolved(gradient, _kernels(weight, OF_KERNEL.flip(1)))  # turned half round
        products = weight.new_empty(PATCH**2, *weight.shape[:2])
        groups = zip(_groups(images), _groups(gradient), strict=True)
        for number, (some, theirs) in enumerate(groups):
            tiles = _transformed(theirs, OF_TILE, TILE)
            products.baddbmm_(tiles.mT, _transformed(some, OF_PATCH, PATCH), beta=min(number, 1))
        of_weight = _each(OF_KERNEL.T, products.transpose(0, 1)).unflatten(1, (3, 3))
        return of_images, of_weight.permute(0, 3, 1, 2), of_bias


def _each(transform: Tensor, squares: Tensor) -> Tensor:
    """`squares` are count x places x channels. Many small products beat a single wide one."""
    return torch.bmm(transform.expand(len(squares), -1, -1), squares)


def _kernels(weight: Tensor, transform: Tensor) -> Tensor:
    """36 x outputs x inputs."""
    return _each(transform, weight.permute(0, 2, 3, 1).flatten(1, 2)).transpose(0, 1)


def _groups(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(max(1, TILES_AT_ONCE * TILE**2 // (images.shape[2] * images.shape[3])))


def _transformed(images: Tensor, transform: Tensor, side: int) -> Tensor:
    """36 x tiles x channels, from the square of `side` pixels around each tile."""
    pixels = images.permute(0, 2, 3, 1)
    if margin := (side - TILE) // 2:
        pixels = functional.pad(pixels, (0, 0, *[margin] * 4))
    squares = pixels.unfold(1, side, TILE).unfold(2, side, TILE).permute(0, 1, 2, 4, 5, 3)
    return _each(transform, squares.reshape(-1, side**2, images.shape[1])).transpose(0, 1)


def _convolved(images: Tensor, kernels: Tensor) -> Tensor:
    """`kernels` are 36 x inputs x outputs. The result has its channels last in memory."""
    (count, _, height, width), channels = images.shape, kernels.shape[2]
    result = torch.empty(count, channels, height, width, memory_format=torch.channels_last)
    for some, into in zip(_groups(images), _groups(result), strict=True):
        tiles = _each(OF_TILE.T, (_transformed(some, OF_PATCH, PATCH) @ kernels).transpose(0, 1))
        places = into.unfold(2, TILE, TILE).unfold(3, TILE, TILE).permute(0, 2, 3, 4, 5, 1)
        places.copy_(tiles.view(places.shape))
    return result
