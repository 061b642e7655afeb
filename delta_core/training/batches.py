"""The batch of each step. It is a function of the seed and the step, so it needs no checkpoint."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from delta_core.data.datasets import Images, readable, rows_at_once
from delta_core.data.spaces import as_input
from delta_core.labels import WeakLabels
from delta_core.methods.base import Batch
from delta_core.support.devices import to_device
from delta_core.support.seeding import stream

MOST_SHARE_OF_A_GPU = 0.05  # Images that need no more of its memory are kept there.
MOST_VALUES_AT_ONCE = 2**25


class Batches:
    """Shuffled epochs over N x channels x height x width images, uint8 or already in [-1, 1].

    `images` is a tensor, an array, a `np.memmap`, or any object with a length and a `shape` that
    returns an array for an array of row numbers. A step reads only its own rows, and moves them to
    `device`, which by default is the one that the images are on.

    Where fewer than `labelled_share` of the images have a label, that share of each batch is drawn
    from those that do: with 1% of labels, over half of all plain batches of 64 would hold none.
    With `labelled_apart` it always is, and the rest comes from all images, as in FixMatch.
    With `rows`, steps draw only those images.
    """

    def __init__(
        self,
        images: Images,
        labels: WeakLabels,
        batch_size: int = 64,
        seed: int = 0,
        labelled_share: float = 0.5,
        labelled_apart: bool = False,
        rows: Tensor | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        if len(images) != len(labels) or not len(images):
            raise ValueError(f"got {len(images)} images and {len(labels)} labels")
        if batch_size < 1 or not 0 <= labelled_share < 1:
            raise ValueError("batch_size must be at least 1, and labelled_share in [0, 1)")
        self.labels = labels.to(device or (images.device if isinstance(images, Tensor) else "cpu"))
        self.images = _placed(images, self.device)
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

    @property
    def device(self) -> torch.device:
        return self.labels.mask.device

    def at(self, step_index: int) -> Batch:
        return self._of(torch.cat([pool.at(step_index) for pool in self._pools]), self._reserved)

    def everything(self, size: int = 256) -> Iterator[Batch]:
        """Yield all the images once, in order."""
        size = rows_at_once(self.images, size, MOST_VALUES_AT_ONCE)
        return (self._of(rows, 0) for rows in torch.arange(len(self.images)).split(size))

    def _of(self, rows: Tensor, reserved: int) -> Batch:
        indices = to_device(rows, self.device)
        is_resident = isinstance(self.images, Tensor) and not self.images.is_cpu
        images = as_input(self.images[indices if is_resident else rows.numpy()], self.device)
        labels = WeakLabels(self.labels.mask[indices], self.labels.trusted[indices])
        return Batch(images, labels, indices, reserved)


def _placed(images: Images, device: torch.device) -> Images:
    """Keep a small set on the GPU, which saves a copy in each step. One on disk stays there."""
    if not isinstance(images, Tensor):
        images = readable(images)
    if isinstance(images, np.ndarray):
        images = torch.from_numpy(images)
    if isinstance(images, Tensor) and device.type == "cuda":
        room_bytes = MOST_SHARE_OF_A_GPU * torch.cuda.get_device_properties(device).total_memory
        return images.to(device) if images.nbytes <= room_bytes else images
    return images


class _Epochs:
    """Shuffles `rows` again and again, and hands out `count` of them in each step."""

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
