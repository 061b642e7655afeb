"""Reviewing a cell's training labels with the model that it has trained."""

import logging
from dataclasses import replace

import torch

from benchmark.cleaning.findings import Findings
from benchmark.cleaning.review import LabelReview, write_up
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Shards
from benchmark.runs.progress import OnProgress
from delta_core import WeakLabels
from delta_core.data.datasets import subset
from delta_core.labels.relabelling import collapsed_classes, relabel_if_believable

log = logging.getLogger(__name__)


@torch.no_grad()
def review_run(
    evaluator: Evaluator,
    labels: WeakLabels,
    most_images: int | None,
    on_progress: OnProgress,
    shards: Shards | None = None,
) -> LabelReview | None:
    """Review the training labels. No true label is looked at."""
    cell, data, method = evaluator.cell, evaluator.data, evaluator.method
    rows, lost = None, []
    if not (found := method.inferred_labels(labels)):
        if method.frozen_encoder or not (evaluator.samples and method.can_predict):
            return None
        method.eval()
        limits = filter(None, (cell.evaluation.accuracy_images, most_images))
        rows = torch.from_numpy(data.train.spread(min(limits, default=None)))
        # The training images are many, so a diffusion model classifies them adaptively.
        how = replace(evaluator.inference, schedule="adaptive", input_sigma=0.0)
        images = subset(evaluator.space.inputs(data.train, evaluator.cache), rows.numpy())
        logits = evaluator.predictor(on_progress, shards).classify("relabelling", images, how)
        held = method.held_out_rows()
        found = relabel_if_believable(logits, labels[rows], None if held is None else held[rows])
        lost = [data.class_names[c] for c in collapsed_classes(logits, labels[rows])]

    if found.warning:
        log.warning("%s: %s", cell.title, found.warning)
    review = write_up(Findings.in_dataset(data, labels, found, rows), cell.dataset.label)
    if not lost:
        return review
    log.warning(
        "%s: the model assigns almost no training image to %s, so it may not have learned to draw "
        "them either. docs/tuning.md says what to try.",
        *(cell.title, ", ".join(lost)),
    )
    return replace(review, counts=review.counts | {"collapsed": lost})
