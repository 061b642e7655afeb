"""The exponential moving average that is both the teacher and the model that gets evaluated."""

import torch
from torch import nn


def ema_decay(
    images_seen: int, batch_size: int, half_life_images: float = 500_000, ramp: float = 0.05
) -> float:
    """By EDM's rule, the half-life is `ramp` times the images seen so far, up to its limit."""
    half_life = min(half_life_images, ramp * images_seen)
    return 0.5 ** (batch_size / half_life) if half_life > 0 else 0.0


@torch.no_grad()
def update_ema(average: nn.Module, model: nn.Module, decay: float, buffers: bool = True) -> None:
    """With `buffers`, those are copied too. Batch norm's statistics are among them."""
    if kept := list(average.parameters()):
        # On a GPU this is a few kernels in all, not one a tensor.
        torch._foreach_lerp_(kept, list(model.parameters()), 1 - decay)  # type: ignore[arg-type]
    if buffers:
        for kept_buffer, live_buffer in zip(average.buffers(), model.buffers(), strict=True):
            kept_buffer.copy_(live_buffer)
