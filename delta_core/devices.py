"""What differs between devices: copies to them, and their mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Through pinned memory: a plain copy makes the host wait until the GPU's queue is empty."""
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type in ("cuda", "meta"))


def autocasting(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[object]:
    """Mixed precision in `dtype`. None turns it off, also inside a block that has it on."""
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, dtype, enabled=dtype is not None)
