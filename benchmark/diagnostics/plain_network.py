"""DDPM++ computed the way that EDM's release computes it, as the speed benchmark's baseline.

Tensors have their channels first, attention is two einsums, resampling is a grouped convolution,
and Adam and the EMA loop over the parameters. The weights and the function are `DDPMpp`'s.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core import DiffusionMethod
from delta_core.networks.dropout import shared_dropout
from delta_core.networks.unet_blocks import (
    HALF_VARIANCE,
    Attention,
    Block,
    GroupNorm,
    for_each_condition,
)


class PlainAttention(Attention):
    def forward(self, h: Tensor) -> Tensor:
        q, k, v = _at_each_pixel(self.qkv, self.norm(h)).flatten(2).chunk(3, dim=1)
        weights = torch.einsum("ncq,nck->nqk", q, k / math.sqrt(k.shape[1])).softmax(dim=2)
        mixed = torch.einsum("nqk,nck->ncq", weights, v).reshape(h.shape)
        return (h + _at_each_pixel(self.out, mixed)) * HALF_VARIANCE


class PlainBlock(Block):
    def forward(self, h: Tensor, embedding: Tensor) -> Tensor:
        h = for_each_condition(h, embedding).contiguous()
        inner = self.first(self._resample(functional.silu(self.first_norm(h))))
        inner = inner + self.shift(embedding).flatten(0, 1)[:, :, None, None]
        by_image = functional.silu(self.second_norm(inner)).unflatten(0, embedding.shape[:2])
        inner = self.second(shared_dropout(by_image, self.dropout, self.training).flatten(0, 1))
        return self.attention((inner + self.shortcut(self._resample(h))) * HALF_VARIANCE)

    def _resample(self, h: Tensor) -> Tensor:
        if self.scale == 1:
            return h
        channels = h.shape[1]
        box = h.new_ones(channels, 1, 2, 2)
        if self.scale < 1:
            return functional.conv2d(h, box / 4, stride=2, groups=channels)
        return functional.conv_transpose2d(h, box, stride=2, groups=channels)


PLAIN: dict[type[nn.Module], type[nn.Module]] = {
    Attention: PlainAttention,
    Block: PlainBlock,
    GroupNorm: nn.GroupNorm,
}


def make_plain(module: nn.Module) -> None:
    """Turn each DDPM++ inside `module` into the plain one, in place."""
    for layer in module.modules():
        layer.__class__ = PLAIN.get(type(layer), type(layer))
    for weights in module.parameters():
        weights.data = weights.data.contiguous()


def plain_updates(method: DiffusionMethod) -> list[torch.optim.Optimizer]:
    """Give `method` EDM's EMA, and return EDM's optimiser."""

    def update_teacher(decay: float) -> None:
        for kept, live in zip(
            method.teacher.parameters(), method.denoiser.parameters(), strict=True
        ):
            kept.copy_(live.lerp(kept, decay))

    method.update_teacher = update_teacher  # type: ignore[method-assign]
    return [torch.optim.Adam(method.denoiser.parameters(), foreach=False)]


def _at_each_pixel(layer: nn.Linear, h: Tensor) -> Tensor:
    return functional.conv2d(h, layer.weight[:, :, None, None], layer.bias)
