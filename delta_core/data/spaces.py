"""A frozen encoder's features as a space that methods work in, in place of pixels.

A latent has the shape of an image with one channel and one row, so methods, the training loop and
the samplers need not know which of the two they have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from delta_core.support.devices import to_device

MOST_COARSE_SIDE = 16


def from_uint8(images: Tensor) -> Tensor:
    return images / 127.5 - 1


def to_uint8(images: Tensor) -> Tensor:
    return (images * 127.5 + 128).clamp(0, 255).to(torch.uint8)


def as_input(images: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    """Move some images or latents to `device`, and there turn uint8 pixels into [-1, 1]."""
    moved = to_device(torch.as_tensor(images), device)
    return from_uint8(moved) if moved.dtype == torch.uint8 else moved


def is_latent(shape: Sequence[int]) -> bool:
    return shape[-2] == 1


def coarse_rows(images: Tensor) -> Tensor:
    """Return a vector for each: a latent as it is, and an image shrunk to a few pixels."""
    if not is_latent(images.shape) and images.shape[-1] > MOST_COARSE_SIDE:
        images = torch.nn.functional.adaptive_avg_pool2d(images, MOST_COARSE_SIDE)
    return images.flatten(1).float()


@dataclass(frozen=True)
class Projection:
    """Maps F features onto their first D principal components.

    The components keep their relative sizes, so distances do too. `basis` is F x D with orthonormal
    columns, and `scale` is a latent's unit in the features' own.
    """

    mean: Tensor
    basis: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, features: Tensor, dims: int, rms: float) -> "Projection":
        """Fit it to N x F features, so that their latents have the root mean square `rms`."""
        count, width = features.shape
        if dims > min(count - 1, width):
            raise ValueError(
                f"{count:,} images with {width} features each span at most "
                f"{min(count - 1, width)} dimensions, not {dims}"
            )
        rows = features.double()
        variances, directions = torch.linalg.eigh(rows.T.cov(correction=0))
        variances, basis = variances.flip(0)[:dims], directions.flip(1)[:, :dims]
        if not variances[0] > 0:
            raise ValueError("all the images have the same features")
        # A direction's sign is arbitrary, and differs between linear algebra libraries.
        basis = basis * basis.gather(0, basis.abs().argmax(dim=0, keepdim=True)).sign()
        scale = variances.mean().sqrt() / rms
        return cls(rows.mean(dim=0).float(), basis.float().contiguous(), scale.float())

    def encode(self, features: Tensor) -> Tensor:
        """Return N x 1 x 1 x D latents."""
        return ((features - self.mean) @ self.basis / self.scale)[:, None, None]

    def components(self, latents: Tensor) -> Tensor:
        """Return N x D in the features' own units, so that no metric depends on `rms`."""
        return latents.flatten(1) * self.scale

    def features(self, latents: Tensor) -> Tensor:
        """Undo `encode`, as far as the kept components go."""
        return self.components(latents) @ self.basis.T + self.mean
