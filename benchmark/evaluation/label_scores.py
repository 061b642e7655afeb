"""Scores of labels: how right the training labels become, and how likely held-out weak ones are."""

from dataclasses import replace

import torch

from benchmark.config.cell import Cell
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.loading import build_labels
from benchmark.errors import UserError
from benchmark.evaluation.metrics import agreement_percent
from delta_core import FeatureMethod, Method, WeakLabels
from delta_core.labels import one_hot
from delta_core.methods.encoders import inferred_labels
from delta_core.support.seeding import derive_seed

LEAST_LABELS = 10


def right_labels_percent(method: Method, labels: WeakLabels, train: Split) -> dict[str, float]:
    """The training images that have their true class alone, before and after the method's work."""
    found = inferred_labels(method, labels)
    if not (found or isinstance(method, FeatureMethod)) or not train.truth_is_known:
        return {}
    true = torch.from_numpy(train.labels)
    right = (labels.mask == one_hot(true, labels.num_classes)).all(dim=1)
    before = 100 * int(right.sum()) / len(true)
    after = agreement_percent(found.posterior.cpu(), true) if found else before
    return {"labels_before": before, "labels_after": after}


def held_out_labels(cell: Cell, data: ImageSet, method: Method) -> tuple[Split, WeakLabels]:
    """The held-out images that have a weak label: their own, or what the annotation gives them."""
    if cell.training.split != "val":
        raise UserError("evaluation.likelihood goes with split=val")
    if not method.can_predict:
        raise UserError(f"method {cell.method.name} cannot classify, so it has no likelihood")
    # With the cell's own seed, these images would repeat the first training images' mistakes.
    apart = replace(cell, seed=derive_seed(cell.seed, "held-out labels"))
    labels = build_labels(apart, replace(data, train=data.test))
    rows = labels.labelled.nonzero()[:, 0]
    if len(rows) < LEAST_LABELS:
        raise UserError(
            f"only {len(rows)} held-out images have a label, and the likelihood needs "
            f"{LEAST_LABELS}. Raise dataset.val_per_class."
        )
    return data.test[rows.numpy()], labels[rows]
