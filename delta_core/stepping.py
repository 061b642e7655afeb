"""One optimisation step of any method."""

from collections.abc import Sequence

import torch

from delta_core.method import Batch, Losses, Method, Step
from delta_core.seeding import derive_seed, seeded


class DivergedError(ArithmeticError):
    """Training has produced a number that is not finite."""


def train_step(
    method: Method,
    optimisers: Sequence[torch.optim.Optimizer],
    batch: Batch,
    step: Step,
    autocast: torch.dtype | None = None,
) -> Losses:
    """Update `method` on `batch`. A loss that is not finite raises before any weight changes."""
    device = batch.images.device
    with seeded(derive_seed(step.seed, "layers", step.index), device):
        with torch.autocast(device.type, dtype=autocast, enabled=autocast is not None):
            losses = method.losses(batch, step)
        total = torch.stack(list(losses.terms.values())).sum()
        if not total.isfinite():
            terms = ", ".join(f"{name} {term.item():.4g}" for name, term in losses.terms.items())
            raise DivergedError(f"the loss is not finite at step {step.index + 1} ({terms})")
        for optimiser in optimisers:
            optimiser.zero_grad()
        torch.autograd.backward(total)
        for optimiser, rate in zip(optimisers, method.learning_rates(step), strict=True):
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        with torch.no_grad():
            method.after_step(batch, step, losses)
    return losses
