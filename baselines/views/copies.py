"""Views in a space of features, where nothing can be cropped or recoloured.

Each of a classifier's views is applied once to every training image, and that copy is encoded. Its
batches then have a channel for the image's own latent, and one for each copy's.
"""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from baselines.views import view
from delta_core.data.spaces import from_uint8, to_uint8
from delta_core.methods.encoders import Encoder
from delta_core.support.devices import to_device
from delta_core.support.seeding import stream

DROPPED_SHARE = 0.1


@dataclass(frozen=True)
class CopyEncoder:
    """It encodes one view of each image. The pixels seed the view, so it can be cached."""

    encoder: Encoder
    view: str

    @property
    def name(self) -> str:
        return f"{self.encoder.name} after the view {self.view}"

    @property
    def key(self) -> str:
        return f"{self.encoder.key}-{self.view}"

    @property
    def side(self) -> int:
        return self.encoder.side

    def __call__(self, images: Tensor) -> Tensor:
        return self.encoder(torch.cat([self._copy(image[None]) for image in images]))

    def _copy(self, image: Tensor) -> Tensor:
        digest = hashlib.sha256(image.cpu().contiguous().numpy().tobytes()).hexdigest()
        return to_uint8(view(self.view, from_uint8(image), stream(0, "copy", self.view, digest)))


def weak_copy(latents: Tensor, rng: torch.Generator) -> Tensor:
    """Choose the image or its weak copy, at even odds."""
    heads = to_device(torch.rand(len(latents), 1, 1, 1, generator=rng) < 0.5, latents.device)
    return torch.where(heads, latents[:, :1], latents[:, 1:2])


def strong_copy(latents: Tensor, rng: torch.Generator) -> Tensor:
    """Some of its components are zeroed, so that two strong views of an image differ."""
    strong = latents[:, 2:3]
    kept = torch.rand(strong.shape, generator=rng) >= DROPPED_SHARE
    return strong * to_device(kept, strong.device)
