"""The Frechet distance between the Gaussians fitted to two sets of features."""

import torch
from torch import Tensor


def frechet_distance(real: Tensor, fake: Tensor) -> float:
    """|m1 - m2|^2 + tr(S1 + S2) - 2 tr sqrt(S1^1/2 S2 S1^1/2), in float64, with divisor n - 1.

    Symmetric eigendecompositions keep it real and finite with fewer rows than dimensions.
    """
    if min(len(real), len(fake)) < 2:
        raise ValueError("the Frechet distance needs at least 2 images on each side")
    (real_mean, real_cov), (fake_mean, fake_cov) = _moments(real), _moments(fake)
    values, vectors = torch.linalg.eigh(real_cov)
    root = (vectors * values.clamp(min=0).sqrt()) @ vectors.T
    overlap = torch.linalg.eigvalsh(root @ fake_cov @ root).clamp(min=0).sqrt().sum()
    shift = (real_mean - fake_mean).square().sum()
    return max(0.0, float(shift + real_cov.trace() + fake_cov.trace() - 2 * overlap))


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """From one copy: 50,000 x 2,048 doubles take 0.8 GB, and `torch.cov` makes more of them."""
    copy = features.to(torch.double, copy=True)
    mean = copy.mean(dim=0)
    return mean, copy.sub_(mean).T @ copy / (len(copy) - 1)
