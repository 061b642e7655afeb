"""How many images of a batch fit in memory at once."""

import math

import torch
from torch import Tensor

from delta_core import Batch, Method, Step
from delta_core.devices import autocasting
from delta_core.seeding import seeded

# Of a GPU's memory. The rest is for weights, Adam, kernels' workspace and fragmentation.
GPU_ACTIVATION_SHARE = 0.6
# Fixed, so that a CPU run's bits do not depend on the machine, and several cells fit side by side.
CPU_ACTIVATION_BYTES = 2 * 2**30


def activation_budget_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return GPU_ACTIVATION_SHARE * torch.cuda.get_device_properties(device).total_memory
    return CPU_ACTIVATION_BYTES


def fitting_micro_batch(
    method: Method, batch: Batch, autocast: torch.dtype | None, budget_bytes: float
) -> int | None:
    """The size of the fewest equal parts that fit, at least 1. None if the batch stays whole."""
    size = len(batch.images)
    if size == 1 or not method.can_split:
        return None
    one, two = (activation_bytes(method, batch[:count], autocast) for count in (1, 2))
    # The difference leaves out what does not grow with the batch, such as the weights.
    most = max(1, int(budget_bytes // max(1, two - one)))
    return None if most >= size else math.ceil(size / math.ceil(size / most))


def activation_bytes(method: Method, batch: Batch, autocast: torch.dtype | None) -> int:
    """What a forward pass keeps for the backward one. That is nearly all of a step's peak."""
    kept: dict[int, torch.UntypedStorage] = {}

    def count(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        kept[id(storage)] = storage

    device = batch.images.device
    mixed = autocasting(device, autocast)
    with seeded(0, device), mixed, torch.autograd.graph.saved_tensors_hooks(count, lambda x: x):
        method.losses(batch, Step(0, 1))
    total = sum(storage.nbytes() for storage in kept.values())
    kept.clear()
    return total
