"""Reviewing a cell's training labels with the probe or with the model that it has trained."""

import logging
from dataclasses import replace

import torch

from baselines.pretrained.probe import Probe
from benchmark.cleaning.examining import examine
from benchmark.cleaning.findings import Findings
from benchmark.cleaning.given import Given, looks_of
from benchmark.cleaning.review import LabelReview, write_up
from benchmark.config.cell import Cell
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageFiles, ImageSet
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Shards
from benchmark.runs.progress import OnProgress
from delta_core import Encoder, WeakLabels
from delta_core.data.datasets import subset
from delta_core.labels.crossfit import ProbeSettings
from delta_core.labels.relabelling import collapsed_classes, relabel_if_believable

log = logging.getLogger(__name__)


def review_by_probe(
    cell: Cell,
    data: ImageSet,
    labels: WeakLabels,
    encoder: Encoder,
    settings: ProbeSettings,
    cache: FeatureCache,
) -> LabelReview:
    """The encoder sees each whole picture, since its object need not be in the middle."""
    images, given = data.train.originals, Given.in_dataset(data, labels.to("cpu"))
    features = cache(
        encoder, replace(images, whole=True) if isinstance(images, ImageFiles) else images
    )
    findings = examine(
        features.to(cache.device), given, looks_of(images), settings, cell.seed, encoder.name
    )
    return write_up(findings, cell.dataset.label)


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
    if probe := next((x for x in method.modules() if isinstance(x, Probe)), None):
        review = review_by_probe(cell, data, labels, probe.encoder, probe.settings, evaluator.cache)
        if warning := review.counts.get("warning"):
            log.warning("%s: %s", cell.title, warning)
        return review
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
    findings = Findings.of_a_trained_model(Given.in_dataset(data, labels, rows), found)
    review = write_up(findings, cell.dataset.label)
    if not lost:
        return review
    log.warning(
        "%s: the model assigns almost no training image to %s, so it may not have learned to draw "
        "them either. docs/tuning.md says what to try.",
        *(cell.title, ", ".join(lost)),
    )
    return replace(review, counts=review.counts | {"collapsed": lost})
