"""A step on a machine that may have less than the one that the cell started on."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.optim import Optimizer

from benchmark.errors import UserError
from benchmark.training.runtime import Runtime
from delta_core import Batch, Losses, Method, Step, train_step

log = logging.getLogger(__name__)


def step_somehow(
    method: Method, optimisers: Sequence[Optimizer], batch: Batch, step: Step, runtime: Runtime
) -> tuple[Losses, Runtime]:
    """Short of memory it takes smaller parts, and short of a compiler it goes uncompiled.

    Either changes only the last bits. The runtime that worked is returned.
    """
    # On a GPU the log looks for losses that are not finite, so that no step waits for one.
    check_finite, updating = batch.images.device.type == "cpu", []
    with optimisers[0].register_step_pre_hook(lambda *_: updating.append(True)):
        while True:
            try:
                options = (runtime.autocast, runtime.micro_batch, check_finite)
                return train_step(method, optimisers, batch, step, *options), runtime
            except RuntimeError as error:
                if updating:  # a second try would apply the step twice
                    raise
                if isinstance(error, torch.OutOfMemoryError):
                    runtime = _with_half_the_images(runtime, method, len(batch.images))
                elif runtime.compile and isinstance(error, torch._dynamo.exc.TorchDynamoException):
                    runtime = _uncompiled(runtime, error)
                else:
                    raise
            torch.cuda.empty_cache()  # only now: the traceback held the activations


def _with_half_the_images(runtime: Runtime, method: Method, batch_size: int) -> Runtime:
    size = min(runtime.micro_batch or batch_size, batch_size)
    if size == 1 or not method.can_split:
        raise UserError(
            f"the GPU is out of memory at a batch of {size}, which cannot be split further.\n"
            "Free the GPU or use a larger one, or lower batch_size or the network's width."
        )
    log.warning("out of GPU memory; going on with batches in parts of %d", (size + 1) // 2)
    return replace(runtime, micro_batch=(size + 1) // 2)


def _uncompiled(runtime: Runtime, error: Exception) -> Runtime:
    why = str(error).strip().partition("\n")[0]
    log.warning("torch.compile failed (%s); going on without it", why)
    torch.compiler.set_stance("force_eager")
    return replace(runtime, compile=False)
