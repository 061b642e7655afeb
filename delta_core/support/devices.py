"""What differs between devices: copies to them, and their mixed precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy through pinned memory, since a plain copy makes the host wait for the GPU's queue."""
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type in ("cuda", "meta"))


def autocasting(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[object]:
    """Use mixed precision in `dtype`. None turns it off, also inside a block that has it on."""
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


def forbid_tf32() -> None:
    """TF32 keeps 10 bits of a float32 on a GPU. torch allows it in convolutions by default."""
    torch.backends.cudnn.allow_tf32 = False
    for switch in _precision_switches()[:2]:
        switch.fp32_precision = "ieee"


@contextmanager
def without_tf32() -> Iterator[None]:
    """Forbid it in matrix products too, and afterwards put back what the user had set."""
    with ExitStack() as undo:
        for switch in _precision_switches():
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch refuses to read an old switch once a user has set its new one otherwise.
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            cudnn = torch.backends.cudnn
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        forbid_tf32()
        yield


def _precision_switches() -> list[Any]:
    """List cuDNN's two, and then those of matrix products. torch has them from 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    return [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]


@contextmanager
def without_cudnn_search() -> Iterator[None]:
    """cuDNN times its kernels anew for each shape, which does not pay if shapes keep changing."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
