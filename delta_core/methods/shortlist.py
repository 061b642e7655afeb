"""With many classes, only the few that matter for an image get a gradient."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from delta_core.data.spaces import coarse_rows
from delta_core.diffusion.denoiser import every_class
from delta_core.labels import WeakLabels
from delta_core.methods.base import Batch
from delta_core.support.seeding import stream


@dataclass(frozen=True)
class Shortlist:
    """It holds B x K class indices. None stands for all classes, and then nothing is changed."""

    classes: Tensor | None

    @classmethod
    def of(cls, prediction: Tensor, posterior: Tensor, size: int) -> "Shortlist":
        """Take the posterior's best class, and then those that it and the prediction weigh most."""
        best = posterior.argmax(dim=1, keepdim=True)
        rank = (prediction + posterior).scatter(1, best, 3.0)
        return cls(rank.topk(size, dim=1).indices)

    def conditions(self, images: Tensor, num_classes: int) -> Tensor:
        """Return the B x K x C conditions for the denoiser."""
        if self.classes is None:
            return every_class(images, num_classes)
        rows = images.new_zeros(*self.classes.shape, num_classes)
        return rows.scatter_(2, self.classes[..., None], 1)

    def for_network(self, network: nn.Module, images: Tensor, num_classes: int) -> Tensor:
        """Return the conditions as indices if `network` takes those, which cost nothing a class."""
        if self.classes is not None and getattr(network, "takes_indices", False):
            return self.classes
        return self.conditions(images, num_classes)

    def widen(self, logits: Tensor, num_classes: int) -> Tensor:
        """Turn B x K logits into B x C."""
        if self.classes is None:
            return logits
        left_out = logits.new_full((len(logits), num_classes), -math.inf)
        return left_out.scatter(1, self.classes, logits)

    def narrow(self, weights: Tensor) -> Tensor:
        """Turn B x C weights into B x K that sum to 1 again."""
        if self.classes is None:
            return weights
        kept = weights.gather(1, self.classes)
        return kept / kept.sum(dim=1, keepdim=True)

    def pick(self, logits: Tensor) -> Tensor:
        """Turn B x C logits into B x K."""
        return logits if self.classes is None else logits.gather(1, self.classes)


EVERY_CLASS = Shortlist(None)


class ClassMeans(nn.Module):
    """Proposes classes with no network pass: those whose labelled images are most like an image.

    The means follow from the training set alone, so no checkpoint holds them.
    """

    centre: Tensor
    directions: Tensor

    def __init__(self, everything: Iterable[Batch]) -> None:
        super().__init__()
        sums = sizes = torch.zeros(())
        for batch in everything:
            shares = batch.labels.uniform() * batch.labels.labelled[:, None]
            sums, sizes = sums + shares.T @ coarse_rows(batch.images), sizes + shares.sum(dim=0)
        centre = sums.sum(dim=0) / sizes.sum().clamp(min=1)
        # Wrong labels and large sets pull a mean towards the centre, but hardly turn it.
        directions = functional.normalize(sums - sizes[:, None] * centre, dim=1)
        self.register_buffer("centre", centre, persistent=False)
        self.register_buffer("directions", directions, persistent=False)

    @torch.no_grad()
    def start_embedding(self, layer: nn.Linear) -> None:
        """Give like classes like columns. A class that no label names keeps its own."""
        rng, (width, _) = stream(0, "class codes"), layer.weight.shape
        turn = nn.init.orthogonal_(torch.empty(width, self.directions.shape[1]), generator=rng)
        codes = functional.normalize(turn.to(self.directions) @ self.directions.T, dim=0)
        is_named = self.directions.any(dim=1)
        layer.weight[:, is_named] = (codes * layer.weight.norm(dim=0))[:, is_named]

    def shortlist(self, images: Tensor, labels: WeakLabels, size: int) -> Shortlist:
        """Up to half of the places go to the label's classes, and the rest to the nearest others.

        Those are what a noisy label may stand for, and what Eq. 10 has to tell a set's class from.
        """
        likeness = (
            functional.normalize(coarse_rows(images) - self.centre, dim=1) @ self.directions.T
        )
        likeness = likeness.float()
        named = (likeness + 4 * labels.mask).topk(size // 2, dim=1, sorted=False).indices
        likeness.scatter_add_(1, named, 4.0 * labels.mask.gather(1, named))
        return Shortlist(likeness.topk(size, dim=1, sorted=False).indices)
