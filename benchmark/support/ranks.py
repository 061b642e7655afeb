"""The processes that share one cell, called ranks. Rank 0 leads, and writes its results.

All ranks run the same code, so they must call these functions in the same order. Outside `joined`
there is one rank, and nothing here communicates.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.distributed import FileStore  # type: ignore[attr-defined]

Value = TypeVar("Value")

# A dead rank is noticed at once, so these end only a wait for one that hangs.
STEP_PATIENCE = timedelta(hours=1)  # The leader may be saving.
PATIENCE = timedelta(days=20)  # The leader may be waiting for another job's lock.
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

# This group keeps flags and Python objects off the GPUs. Gradients go through the default one.
_group: Any = None


@contextmanager
def joined(rank: int, world_size: int, device: torch.device, store: Path | None) -> Iterator[None]:
    """Ranks on one machine meet in the new file `store`. Without it, MASTER_ADDR says where."""
    global _group
    if world_size == 1:
        yield
        return
    if store:  # No port is then open to other machines.
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = LOOPBACK
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=FileStore(str(store), world_size) if store else None,
        rank=rank,
        world_size=world_size,
        timeout=STEP_PATIENCE,
    )
    _group = distributed.new_group(backend="gloo", timeout=PATIENCE)
    try:
        yield
    finally:
        _group = None
    distributed.destroy_process_group()  # After an error, this could wait for a dead rank.


def rank() -> int:
    return distributed.get_rank() if _group else 0


def world_size() -> int:
    return distributed.get_world_size() if _group else 1


def is_leader() -> bool:
    return rank() == 0


def anyone(flag: bool) -> bool:
    if not _group:
        return flag
    distributed.all_reduce(count := torch.tensor([int(flag)]), group=_group)
    return bool(count)


def barrier() -> None:
    anyone(False)


def from_leader(compute: Callable[[], Value]) -> Value:
    """Only the leader calls `compute`. Any tensors in its value must be on the CPU."""
    box: list[Any] = [compute() if is_leader() else None]
    if _group:
        distributed.broadcast_object_list(box, group=_group)
    return box[0]


def in_shares(total: int, compute: Callable[[slice], Value], multiple: int = 1) -> list[Value]:
    """Each rank computes a run of the rows up to `total`, and gets all the results, in order.

    Runs start at a `multiple`, so that a network sees the batches that one rank would give it.
    """
    if not _group:
        return [compute(slice(0, total))]
    size = multiple * -(-total // (multiple * world_size()))
    start = rank() * size
    found: list[Any] = [None] * world_size()
    ours = [compute(slice(start, min(start + size, total)))] if start < total else []
    distributed.all_gather_object(found, ours, group=_group)
    return [value for theirs in found for value in theirs]


def copy_leaders_state(module: torch.nn.Module) -> None:
    if _group:
        state = from_leader(lambda: {name: x.cpu() for name, x in module.state_dict().items()})
        module.load_state_dict(state)
