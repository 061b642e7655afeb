"""Density and coverage (Naeem et al. 2020), without ever holding a whole distance matrix."""

from collections.abc import Iterator

import torch
from torch import Tensor

CHUNK_DISTANCES = 2**23
# A fake exactly on a ball's edge is outside. This margin keeps rounding from deciding that.
TIE_MARGIN = 1e-12


def density_coverage(
    real: Tensor, fake: Tensor, k: int, chunk_distances: int = CHUNK_DISTANCES
) -> tuple[float, float]:
    """Both in percent. Each real image has a ball that reaches its k-th nearest other real image.

    Density counts the (ball, fake inside it) pairs over k x fakes, and can pass 100. Coverage is
    the share of balls that hold a fake.
    """
    if len(real) <= k:
        raise ValueError(f"density and coverage need more than k={k} real images, not {len(real)}")
    centre = real.double().mean(dim=0)
    size = max(1, chunk_distances // max(len(real), len(fake)))
    # One set at a time is held in float64, which takes 0.8 GB at 50,000 x 2,048. The radii have
    # their place beforehand: small tensors kept between large ones would split the heap as much.
    radii = centre.new_empty(len(real), 1).split(size)
    for radius, to_real in zip(radii, _distances(real, real, centre, size), strict=True):
        radius.copy_(to_real.topk(k + 1, dim=1, largest=False).values[:, -1:])  # first is itself
    margin = TIE_MARGIN * max(float(_squared_norms(x - centre).max()) for x in real.split(size))
    pairs = covered = 0
    for radius, to_fake in zip(radii, _distances(real, fake, centre, size), strict=True):
        inside = to_fake < radius - margin
        pairs += int(inside.count_nonzero())
        covered += int(inside.any(dim=1).sum())
    return 100 * pairs / (k * len(fake)), 100 * covered / len(real)


def _distances(real: Tensor, others: Tensor, centre: Tensor, size: int) -> Iterator[Tensor]:
    """Squared distances from `size` real rows at a time, less |row|^2, which cancels."""
    others = others.to(torch.double, copy=True).sub_(centre)
    norms = _squared_norms(others)
    for rows in real.split(size):
        yield torch.addmm(norms, rows - centre, others.T, alpha=-2)


def _squared_norms(vectors: Tensor) -> Tensor:
    return torch.einsum("ij,ij->i", vectors, vectors)  # with no copy
