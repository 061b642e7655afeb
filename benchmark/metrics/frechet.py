"""The Frechet distance between the Gaussians fitted to two sets of features."""

import torch
from torch import Tensor


def frechet_distance(real: Tensor, fake: Tensor) -> float:
    """|m1 - m2|^2 + tr(S1 + S2) - 2 tr sqrt(S1^1/2 S2 S1^1/2), in float64, with divisor n - 1.

    Symmetric eigendecompositions keep it real and finite with fewer rows than dimensions.
    """
    if min(len(real), len(fake)) < 2:
        raise ValueError("the Frechet distance needs at least 2 images on each side")
    real, fake = real.double(), fake.double()
    real_cov, fake_cov = torch.atleast_2d(real.T.cov()), torch.atleast_2d(fake.T.cov())
    values, vectors = torch.linalg.eigh(real_cov)
    root = (vectors * values.clamp(min=0).sqrt()) @ vectors.T
    overlap = torch.linalg.eigvalsh(root @ fake_cov @ root).clamp(min=0).sqrt().sum()
    shift = (real.mean(dim=0) - fake.mean(dim=0)).square().sum()
    return max(0.0, float(shift + real_cov.trace() + fake_cov.trace() - 2 * overlap))
