"""One optimisation step of any method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from delta_core.methods.base import Batch, Losses, Method, Part, Step
from delta_core.networks.dropout import rows_of_batch
from delta_core.support.devices import autocasting
from delta_core.support.seeding import derive_seed, seeded
from delta_core.training.parallel import DataParallel

LARGEST_GRADIENT = 1e5  # An infinite gradient becomes this.


class DivergedError(ArithmeticError):
    """Training has produced a number that is not finite."""


def train_step(
    method: Method,
    optimisers: Sequence[torch.optim.Optimizer],
    batch: Batch,
    step: Step,
    autocast: torch.dtype | None = None,
    micro_batch: int | None = None,
    check_finite: bool = True,
    parallel: DataParallel | None = None,
) -> Losses:
    """Update `method` on `batch`. A loss that is not finite raises before any weight changes.

    With `micro_batch`, only that many images are in memory at once, and the gradient is the whole
    batch's. `check_finite` is the one thing here that makes the host wait for a GPU. Without it,
    gradients are made finite as in EDM, and looking at the losses is left to the caller.
    With `parallel`, this process computes only its own rows of `batch`.
    """
    size, device = len(batch.images), batch.images.device
    ours = parallel.part(size) if parallel else Part(0, size, size)
    parts = _parts(method, ours, micro_batch)
    for optimiser in optimisers:
        optimiser.zero_grad()
    if device.type == "cuda":  # From here on, CUDA graphs may overwrite the last step's outputs.
        torch.compiler.cudagraph_mark_step_begin()
    with seeded(derive_seed(step.seed, "layers", step.index), device):
        if parts[0].share == 1:
            with autocasting(device, autocast):
                losses = method.losses(batch, step)
            torch.autograd.backward(_total(losses))
        else:
            losses = _in_parts(method, batch, step, autocast, parts, parallel)
        if parallel:
            losses = parallel.gathered(losses, ours)
        if check_finite and not _total(losses).isfinite():
            terms = ", ".join(f"{name} {term.item():.4g}" for name, term in losses.terms.items())
            raise DivergedError(f"the loss is not finite at step {step.index + 1} ({terms})")
        for optimiser, rate in zip(optimisers, method.learning_rates(step), strict=True):
            for group in optimiser.param_groups:
                group.update(method.optimiser_options(step), lr=rate)
                for weights in [] if check_finite else group["params"]:
                    if weights.grad is not None:
                        weights.grad.nan_to_num_(0, LARGEST_GRADIENT, -LARGEST_GRADIENT)
            optimiser.step()
        with torch.no_grad():
            method.after_step(batch, step, losses)
    return losses


def _parts(method: Method, rows: Part, micro_batch: int | None) -> list[Part]:
    if micro_batch is None or micro_batch >= rows.stop - rows.start:
        return [rows]
    if micro_batch < 1:
        raise ValueError(f"micro_batch must be at least 1, not {micro_batch}")
    if not method.can_split:
        raise ValueError(f"{type(method).__name__} needs its whole batch at once")
    starts = range(rows.start, rows.stop, micro_batch)
    return [Part(row, min(row + micro_batch, rows.stop), rows.batch_size) for row in starts]


def _in_parts(
    method: Method,
    batch: Batch,
    step: Step,
    autocast: torch.dtype | None,
    parts: Sequence[Part],
    parallel: DataParallel | None,
) -> Losses:
    """Add each part's share of the batch's gradient."""
    device, pieces = batch.images.device, []

    def loss(part: Part) -> Tensor:
        with autocasting(device, autocast):
            pieces.append(method.losses(batch[part.start : part.stop], replace(step, part=part)))
        return part.share * _total(pieces[-1])

    gpus = [device] if device.type == "cuda" else []
    for part in parts:
        rows = torch.arange(part.start, part.stop, device=device)
        # Every part starts from the same random state, and so sees the same whole batch of masks.
        with torch.random.fork_rng(gpus), rows_of_batch(rows, part.batch_size):
            if parallel:
                parallel.backward(partial(loss, part), last=part is parts[-1])
            else:
                torch.autograd.backward(loss(part))
    return _joined(pieces, parts)


def _total(losses: Losses) -> Tensor:
    return torch.stack(list(losses.terms.values())).sum()


def _joined(pieces: Sequence[Losses], parts: Sequence[Part]) -> Losses:
    def mean(values: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        pairs = list(zip(parts, values, strict=True))
        return {
            name: torch.stack([part.share * one[name].detach() for part, one in pairs]).sum(dim=0)
            for name in values[0]
        }

    notes = {name: torch.cat([piece.notes[name] for piece in pieces]) for name in pieces[0].notes}
    return Losses(mean([p.terms for p in pieces]), mean([p.stats for p in pieces]), notes)
