"""Finding strays: the images that are of none of the classes.

A stray lies far from every class, as the images with confirmed labels describe the classes. Strays
of one kind may lie close together, but their labels then disagree with the classifier's.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.support.seeding import stream

FOLDS, PASSES = 5, 3
SHRINKAGE = 0.3  # This share of the classes' covariance is replaced by a sphere.
MOST_ANCHORS = 60_000
ROWS_AT_ONCE = 20_000
LEAST_IMAGES = 30
DISCORD_WEIGHT = 0.7
# An image is odd if it scores above all but this share of the sound ones with confirmed labels.
ODD_SHARE, LEAST_ODD = 0.013, 1.7
# This share of the images may be strays. With C classes, one in C of them has a label that happens
# to be confirmed.
STRAY_SHARE = 0.05
FAR, FAR_FACTOR = 4.0, 1.3  # A far image is above this score, and this many times the odd one.
MOST_COSINE = 0.7  # However tight the classes are, an image as close as this to one is no stray.
SMALL_CLASS = 10
# If fewer images than this lie above the odd score, a cosine below this share of the usual is far.
LEAST_TAIL, LOW_COSINE_SHARE = 10, 0.35


@dataclass(frozen=True)
class Strays:
    """`score` is in robust standard deviations, and a low one is typical.

    A `likely` stray needs a look, and a `sure` one is likely too.
    """

    score: Tensor
    likely: Tensor
    sure: Tensor


def find_strays(
    features: Tensor,
    classes: Tensor,
    confirmed: Tensor,
    labelled: Tensor,
    groups: Tensor,
    neighbours: Tensor,
) -> Strays:
    """A label is `confirmed` if it holds the classifier's choice. `features` have unit length."""
    anchors = confirmed | ~labelled
    if int(anchors.sum()) < LEAST_IMAGES or not confirmed.any():
        return Strays(torch.zeros(len(features)), *torch.zeros(2, len(features), dtype=torch.bool))
    discord = _discord(confirmed, labelled, neighbours, groups)
    # An unlabelled stray would vouch for its like, so such images count only if labels are few.
    anchors = confirmed if confirmed.sum() >= max(LEAST_IMAGES, 0.1 * len(features)) else anchors
    kept, folds = anchors & (discord < 1.5), groups.unique(return_inverse=True)[1] % FOLDS
    for _ in range(PASSES):
        distance, cosine = _distances(features, classes, kept, folds)
        kept = anchors & (discord < 1.5) & (distance < 4)
    score = _standardised(distance + DISCORD_WEIGHT * discord)

    above = ODD_SHARE + STRAY_SHARE / max(2, len(classes.unique()))
    odd = max(
        LEAST_ODD, float(score[anchors].sort().values[int((1 - above) * (anchors.sum() - 1))])
    )
    # A small class's centre is uncertain, so its own images may seem far from it.
    is_spared = confirmed & (classes.bincount(confirmed.float())[classes] < SMALL_CLASS)
    is_odd = (score > odd) & (cosine < MOST_COSINE) & ~is_spared
    is_far = is_odd & (score > max(FAR, FAR_FACTOR * odd))
    if above * anchors.sum() < LEAST_TAIL:  # Strays with confirmed labels may have set `odd`.
        is_far |= (score > FAR) & (cosine < LOW_COSINE_SHARE * cosine.median()) & ~is_spared
        is_odd |= is_far
    # Where many are odd, even a confirmed label may be a stray's.
    are_many = is_odd.float().mean() > above + STRAY_SHARE / 3
    likely = is_far | (is_odd & (are_many | ~confirmed))
    return Strays(score, likely, is_far & (are_many | ~confirmed))


def _discord(confirmed: Tensor, labelled: Tensor, neighbours: Tensor, groups: Tensor) -> Tensor:
    """Say how much more rarely than usual an image's neighbours have their labels confirmed."""
    counted = labelled[neighbours] & (groups[neighbours] != groups[:, None])
    usual, count = confirmed[labelled].float().mean(), neighbours.shape[1]
    shortfall = ((usual - confirmed[neighbours].float()) * counted).sum(dim=1) / count
    return shortfall / (usual * (1 - usual) / count + 0.01).sqrt()


def _distances(
    features: Tensor, classes: Tensor, anchors: Tensor, folds: Tensor
) -> tuple[Tensor, Tensor]:
    """Score the Mahalanobis distance and the angle to the nearest class, and return its cosine too.

    The classes are fitted to the other folds.
    """
    found = torch.zeros(2, len(features))
    for fold in range(FOLDS):
        rows = (anchors & (folds != fold)).nonzero()[:, 0]
        rows = rows[torch.randperm(len(rows), generator=stream(fold, "anchors"))[:MOST_ANCHORS]]
        if not len(rows):
            continue
        centres, whitening = _gaussians(features[rows], classes[rows])
        for some in (folds == fold).nonzero()[:, 0].split(ROWS_AT_ONCE):
            points = features[some] @ whitening
            cosines = functional.normalize(points) @ functional.normalize(centres).T
            found[:, some] = torch.stack([torch.cdist(points, centres).amin(1), -cosines.amax(1)])
    return _standardised(found[0]) + _standardised(found[1]), -found[1]


def _gaussians(features: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the classes' whitened centres, and what whitens the covariance that they share."""
    _, member, sizes = classes.unique(return_inverse=True, return_counts=True)
    width = features.shape[1]
    centres = features.new_zeros(len(sizes), width).index_add(0, member, features) / sizes[:, None]
    spread = features - centres[member]
    covariance = (spread.T @ spread).double() / len(spread)
    sphere = SHRINKAGE * covariance.trace() / width + 1e-8
    root = torch.linalg.cholesky((1 - SHRINKAGE) * covariance + sphere * torch.eye(width))
    whitening = torch.linalg.inv(root).T.float()
    return centres @ whitening, whitening


def _standardised(values: Tensor) -> Tensor:
    """Use the median, which a few strays do not move."""
    centred = values - values.median()
    spread = max(1.4826 * float(centred.abs().median()), math.sqrt(centred.square().mean()) / 20)
    return centred / max(spread, 1e-6)
