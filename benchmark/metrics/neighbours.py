"""Density and coverage (Naeem et al. 2020), without ever holding a whole distance matrix."""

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
    real, fake = (x.to(torch.double, copy=True).sub_(centre) for x in (real, fake))
    real_norms, fake_norms = _squared_norms(real), _squared_norms(fake)
    margin = TIE_MARGIN * real_norms.max()
    pairs = covered = 0
    for rows in real.split(max(1, chunk_distances // max(len(real), len(fake)))):
        # Squared distances less |row|^2, which is the same on both sides of the comparison.
        to_real = torch.addmm(real_norms, rows, real.T, alpha=-2)
        radius = to_real.topk(k + 1, dim=1, largest=False).values[:, -1:]  # the nearest is itself
        inside = torch.addmm(fake_norms, rows, fake.T, alpha=-2) < radius - margin
        pairs += int(inside.sum())
        covered += int(inside.any(dim=1).sum())
    return 100 * pairs / (k * len(fake)), 100 * covered / len(real)


def _squared_norms(vectors: Tensor) -> Tensor:
    return torch.cat([rows.square().sum(dim=1) for rows in vectors.split(1024)])
