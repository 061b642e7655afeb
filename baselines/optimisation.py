"""The optimisers and learning-rate schedules of the classifiers' published recipes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from delta_core import Step
from delta_core.support.checks import CheckedSettings

LONGEST_MEMORY_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class OptimiserSettings(CheckedSettings):
    optimiser: str = "sgd"
    lr: float = 0.1
    weight_decay: float = 1e-4
    decay_vectors: bool = True
    lr_schedule: str = "cosine"
    lr_milestones: Sequence[float] = ()
    lr_factor: float = 0.1
    lr_cycles: int = 1

    def __post_init__(self) -> None:
        self.require_one_of("optimiser", "sgd", "nesterov", "plain_sgd", "adam")
        self.require_one_of("lr_schedule", "steps", "linear", "cosine", "fixmatch")
        self.require_positive("lr", "lr_cycles")
        self.require_between(0, math.inf, "weight_decay")
        self.require_between(0, 1, "lr_factor")
        if self.lr_schedule == "steps" and self.lr_milestones and not self.lr_factor:
            raise ValueError("lr_factor=0 would end the training at the first milestone. Try 0.1.")
        if not all(isinstance(x, int | float) and 0 <= x < 1 for x in self.lr_milestones):
            raise ValueError(
                f"lr_milestones must be shares of the run, such as [0.5,0.75], "
                f"not {self.lr_milestones}"
            )


def make_optimiser(network: nn.Module, settings: OptimiserSettings) -> torch.optim.Optimizer:
    s, weights = settings, list(network.parameters())
    groups: list[dict[str, Any]] = [{"params": weights}]
    if not s.decay_vectors:
        groups = [
            {"params": [x for x in weights if x.ndim > 1]},
            {"params": [x for x in weights if x.ndim <= 1], "weight_decay": 0.0},
        ]
    if s.optimiser == "adam":
        return torch.optim.Adam(groups, s.lr, weight_decay=s.weight_decay, fused=True)
    nesterov, momentum = s.optimiser == "nesterov", 0.0 if s.optimiser == "plain_sgd" else 0.9
    return torch.optim.SGD(groups, s.lr, momentum, weight_decay=s.weight_decay, nesterov=nesterov)


def lr_scale(settings: OptimiserSettings, progress: float) -> float:
    """Return the share of `lr` at `progress`, which runs from 0 to 1."""
    s = settings
    if s.lr_schedule == "steps":  # It falls by lr_factor at each milestone.
        return s.lr_factor ** sum(progress >= share for share in s.lr_milestones)
    if s.lr_schedule == "linear":  # It falls to zero from the first milestone.
        return min(1.0, (1 - progress) / (1 - min(s.lr_milestones, default=0.0)))
    if s.lr_schedule == "cosine":  # It falls to lr_factor, lr_cycles times.
        height = (1 + math.cos(math.pi * (progress * s.lr_cycles % 1))) / 2
        return s.lr_factor + (1 - s.lr_factor) * height
    return math.cos(7 * math.pi * progress / 16)


def ramp(progress: float, share: float) -> float:
    """Rise from 0 to 1 over the first `share` of the run."""
    return min(1.0, progress / share) if share else 1.0


def momentum_within_run(momentum: float, step: Step) -> float:
    """Cap an average's momentum. At 0.999, a short run would never forget where it started."""
    return max(0.0, min(momentum, 1 - 1 / (LONGEST_MEMORY_SHARE * step.total)))
