"""From a cell's settings to its images and its weak labels, and a summary of both."""

import textwrap
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmark.config.cell import Cell, instantiate
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet
from delta_core import Votes, WeakLabels

MOST_CLASSES_LISTED = 20


def load_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    """The dataset as it is, before the cell's split and resolution."""
    return instantiate("dataset", cell.dataset, data_dir, site=site, hints=cell.dataset.hints)


def build_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    data = load_data(cell, data_dir, site)
    if cell.val_per_class is not None:
        data = data.held_out(cell.val_per_class)
    return data.resized(cell.training.resolution)


def build_labels(cell: Cell, data: ImageSet) -> WeakLabels:
    """The one place where true labels turn into weak ones. Training gets only what this returns."""
    true = torch.from_numpy(data.train.labels)
    classes, given = data.num_classes, data.train.given
    offered = {"given": given, "votes": data.train.votes}
    return instantiate("annotation", cell.annotation, true, classes, cell.seed, **offered)


def as_given(
    labels: Tensor,
    num_classes: int,
    seed: int,
    read_as: str,
    *,
    given: NDArray[np.bool_] | None,
    votes: Votes | None = None,
) -> WeakLabels:
    """It has a corruption's signature, but looks at neither the true `labels` nor the seed."""
    if read_as not in ("noisy", "ambiguous"):
        raise ValueError(f"read_as must be noisy or ambiguous, not {read_as}")
    if given is None:
        raise ValueError("the dataset's loader returned no `given` labels")
    trusted = torch.full((len(given),), read_as == "ambiguous")
    return WeakLabels(torch.from_numpy(given), trusted, votes)


def as_written(
    labels: Tensor,
    num_classes: int,
    seed: int,
    single_labels: str,
    *,
    given: NDArray[np.bool_],
    votes: Votes | None = None,
) -> WeakLabels:
    """A user's mix. A candidate set is always taken to hold the true class."""
    mask = torch.from_numpy(given)
    return WeakLabels(mask, (mask.sum(dim=1) > 1) | (single_labels == "trusted"), votes)


def summary(title: str, data: ImageSet, annotation: str, labels: WeakLabels) -> str:
    channels, height, width = data.image_shape
    mask, true = labels.mask.numpy(), data.train.labels
    labelled = labels.labelled.numpy() | ("semi" not in labels.kinds())
    wrong, noise = ~mask[np.arange(len(true)), true][labelled], "not known"
    if data.train.truth_is_known and len(wrong):
        noise = f"{wrong.mean():.2%} ({wrong.sum():,} lack the true class)"
    set_size = mask[labelled].sum() / max(1, labelled.sum())
    lines = [
        title,
        f"  {len(data.train):,} training and {len(data.test):,} test images, {height}x{width}, "
        f"{'grey' if channels == 1 else 'colour'}, in {data.num_classes} classes",
        f"  {annotation} labels on {labelled.sum():,} images: noise rate {noise}, "
        f"mean set size {set_size:.2f}",
    ]
    counts = {
        name: np.bincount(split.labels, minlength=data.num_classes)
        for name, split in {"train": data.train, "test": data.test}.items()
        if len(split) and split.truth_is_known
    }
    counts["labelled"] = mask[labelled].sum(axis=0)
    if data.num_classes > MOST_CLASSES_LISTED:
        spans = [f"{name} {sizes.min():,} to {sizes.max():,}" for name, sizes in counts.items()]
        return "\n".join([*lines, f"  images a class: {', '.join(spans)}"])
    width = max(map(len, data.class_names))
    rows = [" " * width + "".join(f"{name:>10}" for name in counts)]
    for index, name in enumerate(data.class_names):
        numbers = "".join(f"{sizes[index]:>10,}" for sizes in counts.values())
        rows.append(name.ljust(width) + numbers)
    return "\n".join([*lines, textwrap.indent("\n".join(rows), "  ")])
