"""DDPM++'s layers. Features are (images x conditions) x channels x height x width."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.networks.dropout import shared_dropout

NEAR_ZERO_GAIN = 1e-5
HALF_VARIANCE = math.sqrt(0.5)


def linear(inputs: int, outputs: int, gain: float = 1.0, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    _initialise(layer, gain)
    return layer


def convolution(inputs: int, outputs: int, kernel: int = 3, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    _initialise(layer, gain)
    # With an axis of length 1 the two layouts differ in strides alone, which fused Adam may refuse.
    if min(inputs, kernel) > 1:
        layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return layer


def _initialise(layer: nn.Linear | nn.Conv2d, gain: float) -> None:
    nn.init.xavier_uniform_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def for_each_condition(h: Tensor, embedding: Tensor) -> Tensor:
    """Repeat the features that an image's conditions have shared so far, once for each."""
    count, each = embedding.shape[:2]
    if len(h) == count * each:
        return h
    return h.permute(0, 2, 3, 1).repeat_interleave(each, dim=0).permute(0, 3, 1, 2)


class GroupNorm(nn.GroupNorm):
    """It has min(32, channels / 4) groups, or the next count below that divides the channels."""

    def __init__(self, channels: int) -> None:
        groups = max(n for n in range(1, min(32, channels // 4) + 1) if channels % n == 0)
        super().__init__(groups, channels, eps=1e-6)

    def forward(self, h: Tensor) -> Tensor:
        # As in EDM, it stays in the input's type, and only the kernel's sums are in float32. CUDA's
        # autocast would convert every feature there and back, and keep the wide copy.
        weight, bias = self.weight.to(h.dtype), self.bias.to(h.dtype)
        with torch.autocast("cuda", enabled=False):
            normed = functional.group_norm(h, self.num_groups, weight, bias, self.eps)
        return normed.contiguous(memory_format=torch.channels_last)  # CUDA puts channels first.


class Attention(nn.Module):
    """Attention with one head over all pixels, through torch's fused kernels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = GroupNorm(channels)
        self.qkv = linear(channels, 3 * channels, gain=math.sqrt(0.2))
        self.out = linear(channels, channels, gain=NEAR_ZERO_GAIN)

    def forward(self, h: Tensor) -> Tensor:
        pixels = self.norm(h).flatten(2).transpose(1, 2)[:, None]
        mixed = functional.scaled_dot_product_attention(*self.qkv(pixels).chunk(3, dim=-1))
        update = self.out(mixed[:, 0]).unflatten(1, h.shape[2:]).permute(0, 3, 1, 2)
        return (h + update) * HALF_VARIANCE


class Block(nn.Module):
    """A residual block that the embedding shifts. A `scale` of 0.5 or 2 resamples it."""

    def __init__(
        self, inputs: int, outputs: int, embedding: int, dropout: float, attends: bool, scale: float
    ) -> None:
        super().__init__()
        self.dropout, self.scale = dropout, scale
        self.first_norm, self.first = GroupNorm(inputs), convolution(inputs, outputs)
        self.shift = linear(embedding, outputs)
        self.second_norm = GroupNorm(outputs)
        self.second = convolution(outputs, outputs, gain=NEAR_ZERO_GAIN)
        unchanged = inputs == outputs and scale == 1
        self.shortcut = nn.Identity() if unchanged else convolution(inputs, outputs, kernel=1)
        self.attention = Attention(outputs) if attends else nn.Identity()

    def forward(self, h: Tensor, embedding: Tensor) -> Tensor:
        """`embedding` is images x conditions x features. `h` may have just a row an image."""
        inner = self.first(self._resample(functional.silu(self.first_norm(h))))
        shift = self.shift(embedding).flatten(0, 1)[:, :, None, None]
        inner = for_each_condition(inner, embedding) + shift
        inner = functional.silu(self.second_norm(inner))
        # Channels go last for the masks, which then lie in memory as the features do.
        by_image = inner.permute(0, 2, 3, 1).unflatten(0, embedding.shape[:2])
        inner = shared_dropout(by_image, self.dropout, self.training)
        inner = self.second(inner.flatten(0, 1).permute(0, 3, 1, 2))
        shortcut = for_each_condition(self.shortcut(self._resample(h)), embedding)
        return self.attention((inner + shortcut) * HALF_VARIANCE)

    def _resample(self, h: Tensor) -> Tensor:
        if self.scale < 1:
            return functional.avg_pool2d(h, 2)
        return functional.interpolate(h, scale_factor=2) if self.scale > 1 else h
