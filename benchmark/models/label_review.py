"""Reviewing a cell's training labels with the model that it has trained."""

import logging
from dataclasses import replace

import torch
from torch import Tensor

from benchmark.cleaning.findings import Findings
from benchmark.cleaning.review import LabelReview, write_up
from benchmark.config.cell import Cell
from benchmark.datasets.image_set import ImageSet
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Shards
from benchmark.runs.progress import OnProgress
from delta_core import WeakLabels
from delta_core.data.datasets import subset
from delta_core.labels.relabelling import collapsed_classes, relabel_if_believable

__all__ = ["LabelReview", "review_labels", "review_run"]

log = logging.getLogger(__name__)


@torch.no_grad()
def review_run(
    evaluator: Evaluator,
    labels: WeakLabels,
    most_images: int | None,
    on_progress: OnProgress,
    shards: Shards | None = None,
) -> LabelReview | None:
    """Review the training labels. A diffusion model classifies adaptively, since they are many."""
    cell, data, method = evaluator.cell, evaluator.data, evaluator.method
    if found := method.inferred_labels(labels):
        return _review(cell, Findings.in_dataset(data, labels, found))
    if method.frozen_encoder or not (evaluator.samples and method.can_predict):
        return None
    method.eval()
    limits = filter(None, (cell.evaluation.accuracy_images, most_images))
    rows = torch.from_numpy(data.train.spread(min(limits, default=None)))
    how = replace(evaluator.inference, schedule="adaptive", input_sigma=0.0)
    images = subset(evaluator.space.inputs(data.train, evaluator.cache), rows.numpy())
    logits = evaluator.predictor(on_progress, shards).classify("relabelling", images, how)
    return review_labels(cell, data, labels, rows, logits, method.held_out_rows())


def review_labels(
    cell: Cell,
    data: ImageSet,
    labels: WeakLabels,
    rows: Tensor,
    logits: Tensor,
    held_out: Tensor | None = None,
) -> LabelReview:
    """`logits` are those of the training images at `rows`. No true label is looked at."""
    held_out = None if held_out is None else held_out[rows]
    found = relabel_if_believable(logits, labels[rows], held_out)
    review = _review(cell, Findings.in_dataset(data, labels, found, rows))
    if not (lost := [data.class_names[c] for c in collapsed_classes(logits, labels[rows])]):
        return review
    log.warning(
        "%s: the model assigns almost no training image to %s, so it may not have learned to draw "
        "them either. docs/tuning.md says what to try.",
        *(cell.title, ", ".join(lost)),
    )
    return replace(review, counts=review.counts | {"collapsed": lost})


def _review(cell: Cell, findings: Findings) -> LabelReview:
    if findings.relabelled.warning:
        log.warning("%s: %s", cell.title, findings.relabelled.warning)
    return write_up(findings, cell.dataset.label)
