"""The metrics of samples (Appendix D.1), and which of them a dataset's labels allow."""

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from benchmark.config.cell import NO_EXTRACTOR, Cell
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError
from benchmark.evaluation.extractors import Features
from delta_core.support.devices import without_tf32
from delta_core.support.seeding import stream

CHUNK_DISTANCES = 2**23
KID_BLOCK = 1000
# A fake exactly on a ball's edge is outside. This margin keeps rounding from deciding that.
TIE_MARGIN = 1e-12

JUDGE = "benchmark.evaluation.extractors.load_judge"


def inception_score(logits: Tensor) -> float:
    """Return exp E KL(p(y | x) || p(y)) in one split, so that the order does not matter."""
    p = logits.double().softmax(dim=1)
    marginal = p.mean(dim=0)
    entropy = torch.special.entr
    return float((entropy(marginal).sum() - entropy(p).sum(dim=1).mean()).exp())


def agreement_percent(logits: Tensor, classes: Tensor) -> float:
    return 100 * int((logits.argmax(dim=1) == classes).sum()) / len(classes)


def consistencies(verdicts: Tensor, requested: Tensor) -> dict[str, float]:
    """Return the consistency of all samples, and that of the class where it is lowest."""
    members = (requested == label for label in requested.unique())
    each = (agreement_percent(verdicts[rows], requested[rows]) for rows in members)
    return {"consistency": agreement_percent(verdicts, requested), "worst_consistency": min(each)}


@without_tf32()
def generation_scores(
    real: Features,
    real_classes: Tensor | None,
    fake: Features,
    fake_classes: Tensor,
    k: int,
    device: torch.device | None = None,
) -> dict[str, float]:
    """Return pooled scores, and as cw_* their unweighted means over the requested classes.

    Without `real_classes` there are no cw_*.
    """
    scores = _set_scores(real.vectors, fake.vectors, k, device)
    if real_classes is not None:
        by_class = [
            _set_scores(real.vectors[real_classes == c], fake.vectors[fake_classes == c], k, device)
            for c in fake_classes.unique()
        ]
        scores |= {f"cw_{name}": fmean(one[name] for one in by_class) for name in scores}
    pooled = real.vectors.to(device), fake.vectors.to(device)
    scores["kid"] = kernel_distance(*pooled)
    if len(fake.vectors) > k:
        scores["precision"], scores["recall"] = precision(*pooled, k), precision(*pooled[::-1], k)
    if fake.logits is not None:
        scores["is"] = inception_score(fake.logits)
    return scores


def _set_scores(
    real: Tensor, fake: Tensor, k: int, device: torch.device | None
) -> dict[str, float]:
    """Each metric of two sets of features has a line here, and one in reporting/columns.py."""
    real, fake = real.to(device), fake.to(device)
    density, coverage = density_coverage(real, fake, k)
    return {
        "fid": frechet_distance(real, fake),
        "density": density,
        "coverage": coverage,
    }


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
    """Return the mean and covariance. `torch.cov` would make several copies of up to 0.8 GB."""
    copy = features.to(torch.double, copy=True)
    mean = copy.mean(dim=0)
    return mean, copy.sub_(mean).T @ copy / (len(copy) - 1)


def density_coverage(
    real: Tensor, fake: Tensor, k: int, chunk_distances: int = CHUNK_DISTANCES
) -> tuple[float, float]:
    """Return both in percent. Each real image has a ball out to its k-th nearest real neighbour.

    Density counts the (ball, fake inside it) pairs over k x fakes, and can pass 100. Coverage is
    the share of balls that hold a fake.
    """
    pairs = covered = 0
    for inside in _inside_balls(real, fake, k, chunk_distances):
        pairs += int(inside.count_nonzero())
        covered += int(inside.any(dim=1).sum())
    return 100 * pairs / (k * len(fake)), 100 * covered / len(real)


def precision(real: Tensor, fake: Tensor, k: int) -> float:
    """Return the percent of fakes inside some ball. With the two sets swapped, this is recall."""
    found = torch.zeros(len(fake), dtype=torch.bool, device=fake.device)
    for inside in _inside_balls(real, fake, k, CHUNK_DISTANCES):
        found |= inside.any(dim=0)
    return 100 * int(found.sum()) / len(fake)


def kernel_distance(real: Tensor, fake: Tensor) -> float:
    """KID is the unbiased squared MMD for the kernel (x.y / d + 1)^3, averaged over blocks."""
    fewer, more = sorted([len(real), len(fake)])
    count = max(1, min(math.ceil(more / KID_BLOCK), fewer // 2))
    blocks = (
        x[torch.randperm(len(x), generator=stream(0, "kid", side))].tensor_split(count)
        for side, x in enumerate((real, fake))
    )

    def mean(x: Tensor, y: Tensor) -> float:
        kernel = (x.double() @ y.double().T / x.shape[1] + 1) ** 3
        if x is y:
            return float(kernel.sum() - kernel.trace()) / (len(x) * (len(x) - 1))
        return float(kernel.mean())

    return fmean(mean(x, x) + mean(y, y) - 2 * mean(x, y) for x, y in zip(*blocks, strict=True))


def _inside_balls(real: Tensor, fake: Tensor, k: int, chunk_distances: int) -> Iterator[Tensor]:
    """Yield, for some real rows at a time, which fakes lie in each one's ball."""
    if len(real) <= k:
        raise ValueError(f"density and coverage need more than k={k} real images, not {len(real)}")
    centre = real.double().mean(dim=0)
    size = max(1, chunk_distances // max(len(real), len(fake)))
    # One set at a time is held in float64, which takes 0.8 GB at 50,000 x 2,048. The radii have
    # their place beforehand: small tensors kept between large ones would split the heap as much.
    radii = centre.new_empty(len(real), 1).split(size)
    for radius, to_real in zip(radii, _distances(real, real, centre, size), strict=True):
        radius.copy_(to_real.topk(k + 1, dim=1, largest=False).values[:, -1:])  # One is itself.
    margin = TIE_MARGIN * max(float(_squared_norms(x - centre).max()) for x in real.split(size))
    for radius, to_fake in zip(radii, _distances(real, fake, centre, size), strict=True):
        yield to_fake < radius - margin


def _distances(real: Tensor, others: Tensor, centre: Tensor, size: int) -> Iterator[Tensor]:
    """Yield squared distances from `size` real rows at a time, less |row|^2, which cancels."""
    others = others.to(torch.double, copy=True).sub_(centre)
    norms = _squared_norms(others)
    for rows in real.split(size):
        yield torch.addmm(norms, rows - centre, others.T, alpha=-2)


def _squared_norms(vectors: Tensor) -> Tensor:
    return torch.einsum("ij,ij->i", vectors, vectors)  # This makes no copy.


def has_features(cell: Cell, data: ImageSet) -> bool:
    if cell.extractor.target == NO_EXTRACTOR:
        return False
    return data.train.truth_is_known or cell.extractor.target != JUDGE


def not_computed(
    cell: Cell, data: ImageSet, samples: bool = True, predicts: bool = True
) -> list[str]:
    """Return a sentence for each metric that the cell cannot have, with its remedy."""
    gaps = []
    if samples and cell.extractor.target == NO_EXTRACTOR:
        gaps.append("the metrics of samples, which need an extractor such as inception or dinov2.")
    elif samples and not data.for_scoring.train.truth_is_known:
        what, remedy = "the class-wise metrics and consistency", ""
        if not has_features(cell, data):
            what = f"FD, IS, density, coverage, {what}"
            remedy = " With extractor=inception or dinov2, the first four need none."
        gaps.append(f"{what}, which need a true label for every training image.{remedy}")
    if predicts and not len(data.test):
        gaps.append("accuracy, which needs test images: a split column, or dataset.test_share.")
    elif predicts and (data.test.labels < 0).all():
        gaps.append("accuracy, which needs true labels for the test images.")
    return [f"Not computed: {gap}" for gap in gaps]


def check_class_sizes(reference: Split, class_names: tuple[str, ...], k: int) -> None:
    if not reference.truth_is_known:
        if len(reference) <= k:
            raise UserError(f"density and coverage need more than evaluation.k={k} images")
        return
    sizes = np.bincount(reference.labels, minlength=len(class_names))
    if sizes.min() <= k:
        raise UserError(
            f"class {class_names[int(sizes.argmin())]} has {sizes.min()} reference images, but "
            f"density and coverage need more than evaluation.k={k}. Lower that."
        )
