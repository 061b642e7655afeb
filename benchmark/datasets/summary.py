"""What `benchmark.data` says about a dataset and its labels."""

import textwrap

import numpy as np

from benchmark.datasets.image_set import ImageSet
from delta_core import WeakLabels

MOST_CLASSES_LISTED = 20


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
        rows.append(
            name.ljust(width) + "".join(f"{sizes[index]:>10,}" for sizes in counts.values())
        )
    return "\n".join([*lines, textwrap.indent("\n".join(rows), "  ")])
