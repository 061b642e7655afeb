"""The annotations that corrupt nothing: the labels that came with the dataset."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from delta_core import WeakLabels


def as_given(
    labels: Tensor, num_classes: int, seed: int, read_as: str, *, given: NDArray[np.bool_] | None
) -> WeakLabels:
    """It has a corruption's signature, but looks at neither the true `labels` nor the seed."""
    if read_as not in ("noisy", "ambiguous"):
        raise ValueError(f"read_as must be noisy or ambiguous, not {read_as}")
    if given is None:
        raise ValueError("the dataset's loader returned no `given` labels")
    return WeakLabels(torch.from_numpy(given), torch.full((len(given),), read_as == "ambiguous"))


def as_written(
    labels: Tensor, num_classes: int, seed: int, single_labels: str, *, given: NDArray[np.bool_]
) -> WeakLabels:
    """A user's mix. A candidate set is always taken to hold the true class."""
    mask = torch.from_numpy(given)
    return WeakLabels(mask, (mask.sum(dim=1) > 1) | (single_labels == "trusted"))
