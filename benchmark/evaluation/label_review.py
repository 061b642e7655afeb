"""labels.csv, mistakes.png and labels.html: what a trained model makes of its training labels."""

import base64
import io
import logging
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
from benchmark.files import csv_of, render_html
from benchmark.runs.folder import LABELS, LABELS_PAGE, MISTAKES
from delta_core import WeakLabels
from delta_core.relabelling import Relabelled, collapsed_classes, relabel_if_believable

log = logging.getLogger(__name__)

THUMBNAIL_PIXELS = 160
MOST_THUMBNAILS = 1500  # about 12 MB
MOST_MATRIX_CLASSES = 30
COLUMNS = ("file", "given", "inferred", "confidence")
SHEET_COLUMNS, SHEET_ROWS = 8, 5
CONFUSED_PAIRS = 5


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
) -> str:
    """One file with no script, so that it can be mailed.

    `thumbnails` are those of `shown(suspects)`. `matrix` is true class x label.
    """
    groups = defaultdict(list)
    for place, pixels in zip(shown(suspects), thumbnails, strict=True):
        groups[suspects[place].given].append((suspects[place], _jpeg(pixels)))
    classes: list[int] = []
    if matrix is not None:
        classes = sorted(matrix.diagonal().argsort(kind="stable")[:MOST_MATRIX_CLASSES].tolist())
    totals = Counter(suspect.given for suspect in suspects)
    return render_html(
        Path(__file__).with_name("labels.html"),
        title=title,
        review=review,
        summary=summary_lines({key: x for key, x in review.items() if key != "confused"}),
        groups=[(given, total, groups[given]) for given, total in totals.most_common()],
        names=class_names,
        classes=classes,
        matrix=matrix,
        side=THUMBNAIL_PIXELS,
    )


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

    first = suspects[: SHEET_COLUMNS * SHEET_ROWS]
    captions = [
        [x.file.rpartition("/")[2], f"given: {x.given}", f"{x.confidence:.0%} {x.inferred}"]
        for x in first
    ]
    title = f"{flagged:,} of {len(rows):,} labels are flagged. These are the most doubtful."
    tiles = torch.from_numpy(_larger(data.train[ordered[: len(first)]], CAPTIONED_PIXELS))
    sheet = captioned_png(tiles, captions, SHEET_COLUMNS, title)

    estimated = labels.doubtful.any() and not found.warning
    pairs = posterior.T @ (labels.mask & labels.doubtful[:, None]).float()  # true class x label
    matrix = functional.normalize(pairs, p=1, dim=1).numpy() if estimated else None
    thumbnails = _larger(data.train[ordered[shown(suspects)]], THUMBNAIL_PIXELS)
    heading = f"The labels of {cell.dataset.label}"
    page = labels_page(heading, counts, suspects, thumbnails, names, matrix)
    return LabelReview(csv, sheet, counts, page)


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
