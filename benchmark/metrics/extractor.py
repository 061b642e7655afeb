"""What the metrics need from a feature extractor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from benchmark.errors import UserError
from delta_core import Encoder

IMAGES_A_CALL = 50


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


@dataclass(frozen=True)
class Pretrained:
    """An `Extractor` around a network for colour images. Grey ones are repeated to 3 channels."""

    network: Callable[[Tensor], Features]  # of a few uint8 images on the CPU
    sha256: str
    encoder: Encoder | None = None  # the same network, if real images' features are cached by it

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Features:
        vectors, logits = [], []
        for part in images.split(IMAGES_A_CALL):
            features = self.network(part.expand(-1, 3, -1, -1))
            # A copy: a view of the class token would keep every other token in memory.
            vectors.append(features.vectors.to("cpu", copy=True))
            if features.logits is not None:
                logits.append(features.logits.cpu())
        return Features(torch.cat(vectors), torch.cat(logits) if logits else None)


def no_extractor(*_: object) -> Extractor:
    """What `extractor=none` names. A cell that has it never asks for features."""
    raise UserError("extractor=none has no weights, and gives no features")
