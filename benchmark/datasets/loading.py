"""From a cell's settings to its images and its weak labels, and a summary of both.

An annotation names a corruption. That is a function `(data, seed, **settings)` of an `ImageSet`,
which returns the `ImageSet` that the cell is to use and the `WeakLabels` of its training images. It
may look at the images, change them or drop some. One that needs only the true labels may instead
be `(labels, num_classes, seed, **settings)` and return `WeakLabels`, as in delta_core.corruptions.
"""

import inspect
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmark.config.cell import Cell, instantiate, locate
from benchmark.config.site import Site
from benchmark.datasets.image_set import NO_CLASS, ImageArray, ImageSet, Split
from benchmark.errors import UserError
from delta_core import WeakLabels

MOST_CLASSES_LISTED = 20


def load_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    """Load the dataset as it is, before the cell's split and resolution."""
    data = instantiate("dataset", cell.dataset, data_dir, site=site, hints=cell.dataset.hints)
    if (dtype := data.train.images[:1].dtype) != np.uint8:
        raise UserError(f"dataset {cell.dataset.name}: its images must be uint8, not {dtype}")
    return data


def build_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    """Load the dataset with the cell's split and resolution, before it is corrupted."""
    data = load_data(cell, data_dir, site)
    if cell.val_per_class is not None:
        data = data.held_out(cell.val_per_class)
    return data.resized(cell.training.resolution)


def corrupted(cell: Cell, data: ImageSet) -> tuple[ImageSet, WeakLabels]:
    """Apply the cell's annotation. Only here do true labels turn into those that training gets.

    The corruption sees the images at their own size, so that labels do not depend on `resolution`.
    """
    where = f"annotation {cell.annotation.name}"
    shown = data.each_split(Split.at_own_size)
    forms = (
        "a function of (data, seed) must return an ImageSet and WeakLabels, and one of "
        "(labels, num_classes, seed) must return WeakLabels"
    )
    parameters = inspect.signature(locate(where, cell.annotation.target)).parameters
    match [name for name in parameters if name not in cell.annotation.arguments]:
        case [_, _] | [_, "seed", *_]:
            returned = instantiate("annotation", cell.annotation, shown, cell.seed)
        case [_, _, _, *_]:
            plain = torch.from_numpy(data.train.labels), data.num_classes, cell.seed
            returned = shown, instantiate("annotation", cell.annotation, *plain)
        case names:
            raise UserError(
                f"{where}: its function takes ({', '.join(names)}), which is neither form of a "
                f"corruption.\nBesides its file's settings, {forms}."
            )
    match returned:
        case ImageSet() as new, WeakLabels() as labels:
            if labels.mask.shape != (len(new.train), new.num_classes) or not len(labels):
                raise UserError(
                    f"{where} has labelled {len(labels):,} images with {labels.num_classes} "
                    f"classes, and kept {len(new.train):,} training images of {new.num_classes}"
                )
        case _:
            raise UserError(f"{where}: {forms}")
    if new.train.facts is not None and labels.groups is None:
        labels = replace(labels, groups=torch.from_numpy(new.train.groups()))
    if new is shown:
        return data, labels
    if cell.evaluation.renderer and new.train.images is not shown.train.images:
        raise UserError(
            f"{where} drops or changes training images, and the renderer would have seen them as "
            "they were.\nLeave out render=true. In a sweep, annotations=[...] picks the others."
        )
    new = replace(new, train=_sourced(new.train, shown.train), test=_sourced(new.test, shown.test))
    was_resized = shown.image_shape != data.image_shape
    return new.resized(cell.training.resolution) if was_resized else new, labels


def _sourced(new: Split, before: Split) -> Split:
    """Forget a user's files if the corruption has changed pixels, or encoders would read those."""
    if new.source is None or new.images is before.images:
        return new
    ours, known = ({x.tobytes() for x in ImageArray(one.images).digests} for one in (new, before))
    return new if ours <= known else replace(new, source=None)


def build_labels(cell: Cell, data: ImageSet) -> WeakLabels:
    """Return the labels of `data` itself, for a caller that cannot follow a change of images."""
    same, labels = corrupted(cell, data)
    if same is not data:
        raise UserError(f"annotation {cell.annotation.name} changes the dataset. Name another.")
    return labels


def as_given(data: ImageSet, seed: int, read_as: str) -> tuple[ImageSet, WeakLabels]:
    """Take the labels that people gave to a published dataset."""
    if read_as not in ("noisy", "ambiguous"):
        raise ValueError(f"read_as must be noisy or ambiguous, not {read_as}")
    if data.train.given is None:
        raise ValueError("the dataset's loader returned no `given` labels")
    trusted = torch.full((len(data.train),), read_as == "ambiguous")
    return data, WeakLabels(torch.from_numpy(data.train.given), trusted, data.train.votes)


def as_written(data: ImageSet, seed: int, single_labels: str) -> tuple[ImageSet, WeakLabels]:
    """Take a user's own mix of labels. A candidate set is always trusted to hold the true class."""
    mask = torch.from_numpy(data.train.given)
    trusted = (mask.sum(dim=1) > 1) | (single_labels == "trusted")
    if data.train.facts is not None:
        trusted |= torch.from_numpy(data.train.facts.verified)
    return data, WeakLabels(mask, trusted, data.train.votes)


def summary(title: str, data: ImageSet, annotation: str, labels: WeakLabels) -> str:
    channels, height, width = data.image_shape
    mask, true = labels.mask.numpy(), data.train.labels
    labelled = labels.labelled.numpy() | ("semi" not in labels.kinds())
    wrong, noise = (~mask[np.arange(len(true)), true] | (true == NO_CLASS))[labelled], "not known"
    if data.for_scoring.train.truth_is_known and len(wrong):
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
