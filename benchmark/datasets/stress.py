"""The corruptions that look at the images, or that change which images and classes there are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.image_set import NO_CLASS, ImageSet, Split
from delta_core import WeakLabels, corruptions
from delta_core.data.datasets import in_parts, shrunk
from delta_core.labels import one_hot
from delta_core.support.seeding import stream

SIDE, HIDDEN_UNITS, SHRINKAGE = 8, 512, 0.1
ROWS_AT_ONCE = 4096


def instance_labels(data: ImageSet, seed: int, rate: float) -> tuple[ImageSet, WeakLabels]:
    return data, corruptions.instance_dependent(_true(data), pixel_logits(data, seed), rate)


def instance_sets(data: ImageSet, seed: int, rate: float) -> tuple[ImageSet, WeakLabels]:
    return data, corruptions.instance_sets(_true(data), pixel_logits(data, seed), seed, rate)


def pixel_logits(data: ImageSet, seed: int) -> Tensor:
    """Classify the training images by a linear discriminant on random features of 8x8 pixels.

    It shares nothing with any method's network. It has a closed form in float64, so that the labels
    are the same on every machine, which those from a trained network would not be.
    """
    parts = [shrunk(part, SIDE)[:] for part in in_parts(data.train.images)]
    pixels, true = torch.from_numpy(np.concatenate(parts)).flatten(1), _true(data)
    # torch draws normal values differently on different CPUs, and uniform ones alike.
    weights = torch.rand(pixels.shape[1], HIDDEN_UNITS, generator=stream(seed, "annotator")) - 0.5
    weights = weights.double() * (12 / len(weights)) ** 0.5

    def features() -> Iterator[Tensor]:
        for rows in pixels.split(ROWS_AT_ONCE):
            scaled = rows.double() / 127.5 - 1
            yield torch.cat([scaled, (scaled @ weights).relu()], dim=1)

    width, classes = pixels.shape[1] + HIDDEN_UNITS, data.num_classes
    sums, scatter = weights.new_zeros(classes, width), weights.new_zeros(width, width)
    for rows, labels in zip(features(), true.split(ROWS_AT_ONCE), strict=True):
        sums += one_hot(labels, classes).double().T @ rows
        scatter += rows.T @ rows
    means = sums / true.bincount(minlength=classes).clamp(min=1)[:, None]
    covariance = (scatter - means.T @ sums) / len(true)
    # With few images for so many features, the covariance needs more help.
    ridge = (SHRINKAGE + width / len(true)) * covariance.diagonal().mean() + 1e-9
    head = torch.linalg.solve(covariance + ridge * torch.eye(width), means.T)
    return torch.cat([rows @ head for rows in features()]) - (means * head.T).sum(dim=1) / 2


def open_set(
    data: ImageSet, seed: int, rate: float, stray_share: float
) -> tuple[ImageSet, WeakLabels]:
    closed, _ = closed_set(data, seed, stray_share)
    true, classes = _true(data), closed.num_classes
    is_stray = true >= classes
    noisy = corruptions.symmetric(true.clamp(max=classes - 1), classes, seed, rate)
    drawn = torch.randint(classes, true.shape, generator=stream(seed, "open_set"))
    given = torch.where(is_stray, drawn, noisy.mask.int().argmax(dim=1))
    train = _relabelled(data.train, true.masked_fill(is_stray, NO_CLASS))
    return replace(closed, train=train, reference=closed.train), WeakLabels.noisy(given, classes)


def closed_set(data: ImageSet, seed: int, stray_share: float) -> tuple[ImageSet, WeakLabels]:
    """Remove the last classes and their images."""
    classes = data.num_classes - max(1, round(stray_share * data.num_classes))
    if not 0 < stray_share < 1 or classes < 2:
        raise ValueError(
            f"stray_share={stray_share} must remove some of the {data.num_classes} classes, and "
            "leave at least two"
        )

    def kept(split: Split) -> Split:
        rest = split[split.labels < classes]
        return _relabelled(rest, torch.from_numpy(rest.labels))

    closed = replace(data.each_split(kept), class_names=data.class_names[:classes])
    return closed, WeakLabels.clean(_true(closed), classes)


def long_tail(
    data: ImageSet, seed: int, rate: float, imbalance: float
) -> tuple[ImageSet, WeakLabels]:
    """Class k keeps the share imbalance^(-k / (C - 1)) of its images, and at least one."""
    if not imbalance >= 1:
        raise ValueError(f"imbalance must be at least 1, not {imbalance}")
    true, classes, rng = _true(data), data.num_classes, stream(seed, "long_tail")
    is_kept = torch.zeros_like(true, dtype=torch.bool)
    for index in range(classes):
        rows = (true == index).nonzero()[:, 0]
        count = max(1, round(len(rows) * imbalance ** (-index / (classes - 1))))
        is_kept[rows[torch.randperm(len(rows), generator=rng)[:count]]] = True
    thinned = replace(data, train=data.train[is_kept.numpy()], reference=data.train)
    return thinned, corruptions.random_sets(true[is_kept], classes, seed, rate)


def _true(data: ImageSet) -> Tensor:
    return torch.from_numpy(data.train.labels)


def _relabelled(split: Split, true: Tensor) -> Split:
    """People's labels of the split are about the classes that it had before."""
    return replace(split, labels=true.numpy(), given=None, votes=None)
