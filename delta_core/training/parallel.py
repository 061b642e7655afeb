"""Training one method in several processes, called ranks, each of which takes part of a batch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from delta_core.methods.base import Losses, Method, Part


class DataParallel:
    """Give it to `train_step` on every rank of torch's default process group, with the same batch.

    DistributedDataParallel averages the gradients. Every rank then gets the whole batch's losses
    and notes, so `after_step` leaves each with the same averages, matrices and per-image state.
    """

    def __init__(self, method: Method, optimisers: Sequence[torch.optim.Optimizer]) -> None:
        if not method.can_split:
            raise ValueError(f"{type(method).__name__} needs its whole batch at once")
        self.rank, self.world_size = distributed.get_rank(), distributed.get_world_size()
        trained = [x for one in optimisers for group in one.param_groups for x in group["params"]]
        self._ddp, self._trained = DistributedDataParallel(_Trained(trained)), trained
        self._reached: set[int] = set()
        for index, weight in enumerate(trained):
            if weight.requires_grad:
                weight.register_hook(partial(_note_gradient, self._reached, index))

    def part(self, batch_size: int) -> Part:
        """Return this rank's rows. The ranks' counts differ by at most one."""
        if batch_size < self.world_size:
            raise ValueError(f"{self.world_size} ranks cannot share a batch of {batch_size}")
        start, stop = (batch_size * n // self.world_size for n in (self.rank, self.rank + 1))
        return Part(start, stop, batch_size)

    def backward(self, loss: Callable[[], Tensor], last: bool) -> None:
        """The gradients of all calls are summed over the ranks during the `last` one."""
        syncing: AbstractContextManager[None] = nullcontext() if last else self._ddp.no_sync()
        with syncing:
            torch.autograd.backward(self.world_size * self._ddp(loss))  # DDP divides by it.
        if not last:
            return
        # A step may leave weights unused, as RTDC's second half does with its head. They must lack
        # a gradient, as in one process, and only for them does the host wait for the GPU.
        for index, weight in enumerate(self._trained):
            if index not in self._reached and weight.grad is not None and not weight.grad.any():
                weight.grad = None
        self._reached.clear()

    def gathered(self, ours: Losses, part: Part) -> Losses:
        """Return the whole batch's losses. Those of `ours` are already weighted by its share."""

        def summed(values: Tensor) -> Tensor:
            distributed.all_reduce(values := values.detach().clone())
            return values

        def placed(rows: Tensor) -> Tensor:
            whole = rows.new_zeros(part.batch_size, *rows.shape[1:])
            whole[part.start : part.stop] = rows.detach()
            return whole

        return Losses(
            {name: summed(x) for name, x in ours.terms.items()},
            {name: summed(x) for name, x in ours.stats.items()},
            {name: summed(placed(x)) for name, x in ours.notes.items()},
        )


class _Trained(nn.Module):
    """DDP wraps this. It holds only the trained weights, and its forward pass is any loss."""

    def __init__(self, trained: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(trained)

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return _Touching.apply(loss(), *self.trained)


class _Touching(torch.autograd.Function):
    """DDP waits for every weight, so this puts them all in the graph, and gives them nothing."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, *weights: Tensor) -> Tensor:
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, *[None] * (len(ctx.needs_input_grad) - 1)


def _note_gradient(reached: set[int], index: int, gradient: Tensor | None) -> None:
    if gradient is not None:
        reached.add(index)
