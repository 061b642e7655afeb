"""Scores of labels: how right the training labels become, and how likely held-out weak ones are."""

from dataclasses import replace

import torch

from benchmark.config.cell import Cell
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.loading import corrupted
from benchmark.errors import UserError
from benchmark.evaluation.metrics import agreement_percent
from delta_core import Method, WeakLabels
from delta_core.labels import one_hot
from delta_core.support.seeding import derive_seed

LEAST_LABELS = 10


def right_labels_percent(method: Method, labels: WeakLabels, train: Split) -> dict[str, float]:
    """Count the images that have their true class alone, before and after the method's work."""
    found = method.inferred_labels(labels)
    # A method on frozen features that infers nothing is the control for those that do.
    if not (found or method.frozen_encoder) or not train.truth_is_known:
        return {}
    true = torch.from_numpy(train.labels)
    right = (labels.mask == one_hot(true, labels.num_classes)).all(dim=1)
    before = 100 * int(right.sum()) / len(true)
    after = agreement_percent(found.posterior.cpu(), true) if found else before
    return {"labels_before": before, "labels_after": after}


def held_out_labels(cell: Cell, data: ImageSet, method: Method) -> tuple[Split, WeakLabels]:
    """Return the held-out images to which the cell's annotation gives a label, with those."""
    if cell.training.split != "val":
        raise UserError("evaluation.likelihood goes with split=val")
    if not method.can_predict:
        raise UserError(f"method {cell.method.name} cannot classify, so it has no likelihood")
    # With the cell's own seed, these images would repeat the first training images' mistakes.
    apart = replace(cell, seed=derive_seed(cell.seed, "held-out labels"))
    data, labels = corrupted(apart, replace(data, train=data.test))
    rows = labels.labelled.nonzero()[:, 0]
    if len(rows) < LEAST_LABELS:
        raise UserError(
            f"only {len(rows)} held-out images have a label, and the likelihood needs "
            f"{LEAST_LABELS}. Raise dataset.val_per_class."
        )
    return data.train[rows.numpy()], labels[rows]
