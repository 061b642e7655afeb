"""Which images make up each step's batch: a function of (seed, step), so it needs no checkpoint."""

from collections.abc import Iterator

import torch
from torch import Tensor

from delta_core.data.spaces import from_uint8
from delta_core.labels import WeakLabels
from delta_core.methods.base import Batch
from delta_core.support.devices import to_device
from delta_core.support.seeding import stream


class Batches:
    """Shuffled epochs over N x channels x height x width images, uint8 or already in [-1, 1].

    Where fewer than `labelled_share` of the images have a label, that share of each batch is drawn
    from those that do: with 1% of labels, over half of all plain batches of 64 would hold none.
    With `labelled_apart` it always is, and the rest comes from all images, as in FixMatch.
    With `rows`, steps draw only those images.
    """

    def __init__(
        self,
        images: Tensor,
        labels: WeakLabels,
        batch_size: int = 64,
        seed: int = 0,
        labelled_share: float = 0.5,
        labelled_apart: bool = False,
        rows: Tensor | None = None,
    ) -> None:
        if len(images) != len(labels) or not len(images):
            raise ValueError(f"got {len(images)} images and {len(labels)} labels")
        if batch_size < 1 or not 0 <= labelled_share < 1:
            raise ValueError("batch_size must be at least 1, and labelled_share in [0, 1)")
        self.images, self.labels = images, labels.to(images.device)
        rows = torch.arange(len(labels)) if rows is None else rows.cpu()
        if not len(rows):
            raise ValueError("there is no image to draw")
        labelled = labels.labelled.cpu()[rows]
        reserved = int(labelled_share * batch_size)
        if labelled_apart:
            if not labelled.any():
                raise ValueError("no image has a label")
            if not reserved:
                raise ValueError(
                    f"labelled_share={labelled_share} of batch_size={batch_size} leaves no room "
                    "for a labelled image. Raise either."
                )
            parts = [(rows[labelled], reserved), (rows, batch_size - reserved)]
        elif 0 < int(labelled.sum()) * batch_size < reserved * len(rows):
            parts = [(rows[labelled], reserved), (rows[~labelled], batch_size - reserved)]
        else:
            parts, reserved = [(rows, batch_size)], 0
        self._reserved = reserved
        self._pools = [_Epochs(*part, seed, number) for number, part in enumerate(parts)]

    def at(self, step_index: int) -> Batch:
        return self._of(torch.cat([pool.at(step_index) for pool in self._pools]), self._reserved)

    def everything(self, size: int = 256) -> Iterator[Batch]:
        """All the images once, in order."""
        return (self._of(rows, 0) for rows in torch.arange(len(self.images)).split(size))

    def _of(self, rows: Tensor, reserved: int) -> Batch:
        rows = to_device(rows, self.images.device)
        images = self.images[rows]
        if images.dtype == torch.uint8:
            images = from_uint8(images)
        labels = WeakLabels(self.labels.mask[rows], self.labels.trusted[rows])  # Without votes.
        return Batch(images, labels, rows, reserved)


class _Epochs:
    """An endless sequence of shuffles of `rows`, read `count` at a time."""

    def __init__(self, rows: Tensor, count: int, seed: int, pool: int) -> None:
        self.rows, self.count, self.seed, self.pool = rows, count, seed, pool
        self._epoch, self._order = -1, rows

    def at(self, step_index: int) -> Tensor:
        position, end = step_index * self.count, (step_index + 1) * self.count
        pieces = []
        while position < end:
            epoch, offset = divmod(position, len(self.rows))
            if epoch != self._epoch:
                rng = stream(self.seed, "order", self.pool, epoch)
                self._epoch = epoch
                self._order = self.rows[torch.randperm(len(self.rows), generator=rng)]
            pieces.append(self._order[offset : offset + end - position])
            position += len(pieces[-1])
        return torch.cat(pieces)
