"""Dropout that the diffusion classifier can live with, and that does not notice a split batch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor
from torch.nn import functional


class _Split(threading.local):
    # It is a tensor rather than a slice, so that torch.compile needs one graph for all parts.
    rows: Tensor | None = None
    batch_size: int = 0


_split = _Split()


@contextmanager
def rows_of_batch(rows: Tensor, batch_size: int) -> Iterator[None]:
    """Inside, networks are given only these `rows` of a batch, and get those rows' masks."""
    before = _split.rows, _split.batch_size
    _split.rows, _split.batch_size = rows, batch_size
    try:
        yield
    finally:
        _split.rows, _split.batch_size = before


def shared_dropout(features: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout to B x K x ... features, with one mask for all K conditions of an image.

    With a mask for each class, the classifier's logits would measure the masks. Masks are drawn for
    the whole batch, so an image's mask depends on its place there and not on how that is split.
    """
    if not training or rate == 0:
        return features
    count = len(features) if _split.rows is None else _split.batch_size
    masks = functional.dropout(features.new_ones((count, 1, *features.shape[2:])), rate)
    return features * (masks if _split.rows is None else masks[_split.rows])
