"""labels.csv, mistakes.png and labels.html: what a trained model makes of its training labels."""

import base64
import io
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from benchmark.config.cell import Cell
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import CAPTIONED_PIXELS, captioned_png
from benchmark.evaluation.evaluate import Evaluator
from benchmark.evaluation.inference import Shards
from benchmark.runs.folder import LABELS, LABELS_PAGE, MISTAKES
from benchmark.runs.progress import OnProgress
from benchmark.support.files import csv_of, render_html
from benchmark.support.lettering import drawn_names, is_drawable, names_key
from delta_core import WeakLabels
from delta_core.labels.label_model import flip_matrix, wrong_share
from delta_core.labels.relabelling import Relabelled, collapsed_classes, relabel_if_believable
from delta_core.methods.encoders import FeatureMethod, inferred_labels

log = logging.getLogger(__name__)

THUMBNAIL_PIXELS = 160
MOST_THUMBNAILS = 1500  # about 12 MB
MOST_MATRIX_CLASSES = 30
COLUMNS = ("file", "given", "inferred", "confidence")
SHEET_COLUMNS, SHEET_ROWS = 8, 5
CONFUSED_PAIRS = 5
LISTED_ANNOTATORS = 10  # on the terminal
MOST_MATRIX_CELLS = 20_000  # of all the annotators' matrices


@dataclass(frozen=True)
class Suspect:
    file: str
    given: str
    inferred: str
    confidence: float


def shown(suspects: Sequence[Suspect]) -> list[int]:
    """The places of those that get a thumbnail. The classes share the room evenly."""
    seen: Counter[str] = Counter()
    ranks = []
    for suspect in suspects:
        ranks.append(seen[suspect.given])
        seen[suspect.given] += 1
    return sorted(sorted(range(len(suspects)), key=ranks.__getitem__)[:MOST_THUMBNAILS])


def labels_page(
    title: str,
    review: Mapping[str, Any],
    suspects: Sequence[Suspect],
    thumbnails: NDArray[np.uint8],
    class_names: Sequence[str],
    matrix: NDArray[np.floating[Any]] | None,
    by_annotator: Mapping[str, NDArray[np.floating[Any]]] | None = None,
) -> str:
    """One file with no script, so that it can be mailed.

    `thumbnails` are those of `shown(suspects)`. Each matrix is true class x label.
    """
    groups = defaultdict(list)
    for place, pixels in zip(shown(suspects), thumbnails, strict=True):
        groups[suspects[place].given].append((suspects[place], _jpeg(pixels)))
    own = by_annotator or {}
    room = min(MOST_MATRIX_CLASSES, math.isqrt(MOST_MATRIX_CELLS // max(1, len(own))))
    totals = Counter(suspect.given for suspect in suspects)
    return render_html(
        Path(__file__).with_name("labels.html"),
        title=title,
        review=review,
        summary=summary_lines(
            {key: x for key, x in review.items() if key not in ("confused", "annotators")}
        ),
        groups=[(given, total, groups[given]) for given, total in totals.most_common()],
        names=class_names,
        key=names_key(class_names),
        classes=[] if matrix is None else _least_right(matrix, MOST_MATRIX_CLASSES),
        matrix=matrix,
        by_annotator={name: (x, _least_right(x, room)) for name, x in own.items()},
        side=THUMBNAIL_PIXELS,
    )


def _least_right(matrix: NDArray[np.floating[Any]], count: int) -> list[int]:
    return sorted(matrix.diagonal().argsort(kind="stable")[:count].tolist())


def _jpeg(pixels: NDArray[np.uint8]) -> str:
    image = Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])
    if image.width > THUMBNAIL_PIXELS:
        image = image.resize((THUMBNAIL_PIXELS,) * 2, Image.Resampling.LANCZOS)
    image.save(buffer := io.BytesIO(), format="JPEG", quality=80 if image.width > 64 else 95)
    return base64.b64encode(buffer.getvalue()).decode()


def summary_lines(review: Mapping[str, Any]) -> list[str]:
    lines = [f"Warning: {review['warning']}"] if "warning" in review else []
    lines.append(f"{review['flagged']:,} of {review['images']:,} images are flagged.")
    if "wrong_percent" in review:
        lines[-1] += f" An estimated {review['wrong_percent']:.1f}% of the single labels are wrong."
    if filled := review.get("filled"):
        lines.append(f"{filled:,} with a candidate set or no label have been given a class.")
    if pairs := review.get("confused"):
        lines.append("The most confused pairs:")
        lines += [f"{n:7,} labelled {given}, inferred {inferred}" for given, inferred, n in pairs]
    if annotators := review.get("annotators"):
        lines.append("The share of votes that seem right, the least reliable annotator first:")
        lines += [
            f"{x['right_percent']:6.1f}% of {x['votes']:,} by {x['name']}"
            for x in annotators[:LISTED_ANNOTATORS]
        ]
        if more := annotators[LISTED_ANNOTATORS:]:
            lines.append(f"The page lists {len(more)} more.")
    return lines


@dataclass(frozen=True)
class LabelReview:
    csv: str
    sheet_png: bytes
    counts: dict[str, Any]  # result.json's `label_review`
    page: str | None = None

    @property
    def files(self) -> dict[str, bytes]:
        page = {LABELS_PAGE: self.page.encode()} if self.page else {}
        return {LABELS: self.csv.encode(), MISTAKES: self.sheet_png, **page}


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
    if found := inferred_labels(method, labels):
        return write_up(cell, data, labels, torch.arange(len(labels)), found)
    if isinstance(method, FeatureMethod) or not (evaluator.samples and method.can_predict):
        return None
    method.eval()
    limits = filter(None, (cell.evaluation.accuracy_images, most_images))
    rows = torch.from_numpy(data.train.spread(min(limits, default=None)))
    how = replace(evaluator.inference, schedule="adaptive", input_sigma=0.0)
    images = evaluator.space.inputs(data.train, evaluator.cache)[rows]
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
    """Of the training images at `rows`. Their true labels are not looked at."""
    held_out = None if held_out is None else held_out[rows]
    found = relabel_if_believable(logits, labels[rows], held_out)
    review = write_up(cell, data, labels, rows, found)
    if not (lost := [data.class_names[c] for c in collapsed_classes(logits, labels[rows])]):
        return review
    log.warning(
        "%s: the model assigns almost no training image to %s, so it may not have learned to draw "
        "them either. docs/tuning.md says what to try.",
        *(cell.title, ", ".join(lost)),
    )
    return replace(review, counts=review.counts | {"collapsed": lost})


def write_up(
    cell: Cell, data: ImageSet, labels: WeakLabels, rows: Tensor, found: Relabelled
) -> LabelReview:
    if found.warning:
        log.warning("%s: %s", cell.title, found.warning)
    labels, names, own = labels[rows], data.class_names, data.train.files
    posterior, order = found.posterior.cpu().float(), found.order.cpu()
    confidence = posterior.amax(dim=1) if found.confidence is None else found.confidence
    lines = [
        Suspect(f"train/{row}" if own is None else own[row], _written(mask, names), names[c], sure)
        for row, mask, c, sure in zip(
            rows[order].tolist(),
            labels.mask[order].numpy(),
            posterior.argmax(dim=1)[order].tolist(),
            confidence.cpu()[order].tolist(),
            strict=True,
        )
    ]
    csv = csv_of(COLUMNS, (asdict(replace(x, confidence=round(x.confidence, 4))) for x in lines))
    flagged, ordered = int(found.flagged.sum()), rows[order].numpy()
    suspects = lines[: flagged or SHEET_COLUMNS * SHEET_ROWS]
    counts = _counts(lines[:flagged], posterior, labels, found.warning)

    annotators = _annotators(data.annotators, labels)
    if annotators:
        counts["annotators"] = _reliability(annotators, posterior)

    first = suspects[: SHEET_COLUMNS * SHEET_ROWS]
    captions = _captions(first, labels.mask[order[: len(first)]].numpy(), names)
    title = f"{flagged:,} of {len(rows):,} labels are flagged. These are the most doubtful."
    title += f" {LABELS_PAGE} names the numbered classes." if names_key(names) else ""
    tiles = torch.from_numpy(_larger(data.train[ordered[: len(first)]], CAPTIONED_PIXELS))
    sheet = captioned_png(tiles, captions, SHEET_COLUMNS, title)

    estimated = labels.doubtful.any() and not found.warning
    pairs = posterior.T @ (labels.mask & labels.doubtful[:, None]).float()  # true class x label
    matrix = functional.normalize(pairs, p=1, dim=1).numpy() if estimated else None
    thumbnails = _larger(data.train[ordered[shown(suspects)]], THUMBNAIL_PIXELS)
    heading = f"The labels of {cell.dataset.label}"
    own_flips = {name: flip_matrix(posterior, x).numpy() for name, x in annotators.items()}
    page = labels_page(heading, counts, suspects, thumbnails, names, matrix, own_flips)
    return LabelReview(csv, sheet, counts, page)


def _captions(
    suspects: Sequence[Suspect], masks: NDArray[np.bool_], names: Sequence[str]
) -> list[list[str]]:
    """A file whose name cannot be drawn is known by its row in labels.csv."""
    drawn, captions = drawn_names(names), []
    for row, (x, mask) in enumerate(zip(suspects, masks, strict=True), start=2):
        file = name if is_drawable(name := x.file.rpartition("/")[2]) else f"{LABELS}, row {row}"
        inferred = drawn[names.index(x.inferred)]
        captions.append([file, f"given: {_written(mask, drawn)}", f"{x.confidence:.0%} {inferred}"])
    return captions


def _annotators(names: Sequence[str], labels: WeakLabels) -> dict[str, WeakLabels]:
    """Those who have voted on any of these images."""
    each = [] if labels.votes is None else labels.by_annotator()
    named = zip(names or map(str, range(1, len(each) + 1)), each, strict=False)
    return {name: votes for name, votes in named if votes.labelled.any()}


def _reliability(annotators: Mapping[str, WeakLabels], posterior: Tensor) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [
        {
            "name": name,
            "votes": int(votes.labelled.sum()),
            "right_percent": round(100 * (1 - wrong_share(posterior, [votes])), 2),
        }
        for name, votes in annotators.items()
    ]
    return sorted(found, key=lambda x: x["right_percent"])


def _counts(
    flagged: Sequence[Suspect], posterior: Tensor, labels: WeakLabels, warning: str | None
) -> dict[str, Any]:
    counts: dict[str, Any] = {"images": len(labels), "flagged": len(flagged)}
    if filled := int((labels.mask.sum(dim=1) > 1).sum()):
        counts["filled"] = filled
    if warning:
        counts["warning"] = warning
    elif labels.doubtful.any():
        wrong = (posterior * ~labels.mask).sum(dim=1)[labels.doubtful]
        counts["wrong_percent"] = round(100 * float(wrong.mean()), 2)
    if pairs := Counter((x.given, x.inferred) for x in flagged).most_common(CONFUSED_PAIRS):
        counts["confused"] = [[*pair, count] for pair, count in pairs]
    return counts


def _written(mask: np.ndarray, names: Sequence[str]) -> str:
    return "" if mask.all() else "|".join(names[index] for index in np.flatnonzero(mask).tolist())


def _larger(split: Split, side: int) -> NDArray[np.uint8]:
    """From the user's own files if they are there: a person needs more pixels than training had."""
    with suppress(UserError):
        return split.originals.read(side)
    return split.images
