"""What the metrics need from a feature extractor."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Features:
    vectors: Tensor  # N x D
    logits: Tensor | None = None  # N x classes; without them there is no Inception score


class Extractor(Protocol):
    """Built by a function (data, cache_dir, device, its settings), named in extractor/NAME.yaml."""

    @property
    def sha256(self) -> str:
        """Identifies the weights: scores from different ones cannot be compared."""

    def __call__(self, images: Tensor) -> Features:
        """Features on the CPU, for any number of uint8 images, N x channels x height x width."""
