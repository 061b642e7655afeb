"""What every method looks like to the training loop and to the evaluation."""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn

from delta_core.labels import WeakLabels
from delta_core.seeding import stream


@dataclass(frozen=True)
class Batch:
    """All that training sees: images in [-1, 1], their weak labels, and their rows in the set."""

    images: Tensor
    labels: WeakLabels
    indices: Tensor


@dataclass(frozen=True)
class Step:
    """Step `index` of `total`, counted from 0. Schedules and randomness are functions of it."""

    index: int
    total: int
    seed: int = 0

    @property
    def progress(self) -> float:
        return self.index / self.total

    def generator(self, purpose: str) -> torch.Generator:
        return stream(self.seed, purpose, self.index)


@dataclass(frozen=True)
class Losses:
    """`terms` are summed and minimised, `stats` are logged, and `notes` go on to `after_step`."""

    terms: dict[str, Tensor]
    stats: dict[str, Tensor] = field(default_factory=dict)
    notes: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Inference:
    """How a trained method samples and classifies."""

    sampler_steps: int = 18
    noise_levels: int = 16
    interval_length: float = 6.4
    seed: int = 0


class Method(nn.Module):
    """Turns a batch into named loss terms, and can predict, or sample, or both.

    All state lives in parameters and buffers, so the state dict is the checkpoint.
    """

    takes: ClassVar[frozenset[str]]
    """The kinds of labels that it can train on, out of `LABEL_KINDS`."""

    Settings: ClassVar[type]
    """The frozen dataclass that the constructor takes as `settings`."""

    def __init__(self, labels: WeakLabels) -> None:
        super().__init__()
        if refused := labels.kinds() - self.takes:
            raise ValueError(
                f"{type(self).__name__} cannot train on {' or '.join(sorted(refused))} labels; "
                f"it takes {', '.join(sorted(self.takes))}"
            )

    def losses(self, batch: Batch, step: Step) -> Losses:
        raise NotImplementedError

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """New optimisers. Between them they hold each trained parameter once."""
        raise NotImplementedError

    def learning_rates(self, step: Step) -> list[float]:
        """One rate for each of `optimisers`."""
        raise NotImplementedError

    def after_step(self, batch: Batch, step: Step, losses: Losses) -> None:
        """Update whatever gradients do not: averages, counts, per-image targets."""

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        """B x C logits for images in [-1, 1]."""
        raise NotImplementedError

    def sample(self, classes: Tensor, noise: Tensor, inference: Inference | None = None) -> Tensor:
        """An image in [-1, 1] for each class index, from unit `noise` in the images' shape."""
        raise NotImplementedError

    def evaluated_tensors(self) -> dict[str, Tensor]:
        """The part of the state that `predict` and `sample` use."""
        return dict(self.state_dict())

    @property
    def can_predict(self) -> bool:
        return type(self).predict is not Method.predict

    @property
    def can_sample(self) -> bool:
        return type(self).sample is not Method.sample
