"""The files in which a person reviews findings: labels.csv, labels.html and mistakes.png."""

import io
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from benchmark.cleaning.findings import Finding, Findings, label_text, summary_lines
from benchmark.datasets.image_set import Split
from benchmark.errors import UserError
from benchmark.evaluation.contact_sheets import CAPTIONED_PIXELS, captioned_png
from benchmark.runs.folder import LABELS, LABELS_PAGE, MISTAKES
from benchmark.support.files import csv_of, render_html
from benchmark.support.lettering import drawn_names, is_drawable, names_key
from delta_core.labels.label_model import flip_matrix

FILES = (LABELS, LABELS_PAGE, MISTAKES)
SHEET_COLUMNS, SHEET_IMAGES = 8, 40
THUMBNAIL_PIXELS = 160
MOST_THUMBNAILS = 1500  # These take about 12 MB.
MOST_MATRIX_CLASSES = 30
MOST_MATRIX_CELLS = 20_000  # All the annotators' matrices share these.


@dataclass(frozen=True)
class LabelReview:
    """`files` has each file's content by its name, and `counts` is `Findings.counts()`."""

    files: dict[str, bytes]
    counts: dict[str, Any]


def write_up(findings: Findings, dataset_name: str) -> LabelReview:
    """Without images there is no sheet, and the page has no thumbnails."""
    lines = (x._replace(confidence=round(x.confidence, 4)) for x in findings.by_doubt.values())
    rows, counts = findings.suspects or list(findings.by_doubt)[:SHEET_IMAGES], findings.counts()
    files = {
        LABELS: csv_of(Finding._fields, map(Finding._asdict, lines)).encode(),
        LABELS_PAGE: _page(findings, rows, counts, f"The labels of {dataset_name}").encode(),
    }
    if findings.images is not None:
        files[MISTAKES] = _sheet(findings, rows[:SHEET_IMAGES], findings.images)
    return LabelReview(files, counts)


def _page(findings: Findings, rows: list[int], counts: dict[str, Any], title: str) -> str:
    """The page is one file with no script, so that it can be mailed."""
    groups, places = defaultdict[str, list[int]](list), {}
    for row in rows:
        group = groups[findings.by_doubt[row].given]
        places[row] = len(group)
        group.append(row)
    shown = sorted(rows, key=places.__getitem__)[:MOST_THUMBNAILS]  # The groups share them evenly.
    jpegs = dict.fromkeys(shown, b"")
    if findings.images is not None:
        pixels = _pixels(findings.images, shown, THUMBNAIL_PIXELS)
        jpegs = dict(zip(shown, map(_jpeg, pixels), strict=True))

    labels, posterior = findings.labels, findings.posterior
    pairs = posterior.T @ (labels.mask & labels.doubtful[:, None]).float()
    flips = functional.normalize(pairs, p=1, dim=1)
    room = math.isqrt(MOST_MATRIX_CELLS // max(1, len(findings.annotators)))
    return render_html(
        Path(__file__).with_name("labels.html"),
        title=title,
        review=counts,
        summary=summary_lines(counts | {"confused": None, "annotators": None}),
        groups=sorted(groups.items(), key=lambda group: -len(group[1])),
        findings=findings.by_doubt,
        jpegs=jpegs,
        names=findings.class_names,
        key=names_key(findings.class_names),
        matrix=_table(flips, MOST_MATRIX_CLASSES) if "wrong_percent" in counts else None,
        by_annotator={
            name: _table(flip_matrix(posterior, votes), min(room, MOST_MATRIX_CLASSES))
            for name, votes in findings.annotators.items()
        },
        side=THUMBNAIL_PIXELS,
    )


def _table(matrix: Tensor, most_classes: int) -> tuple[NDArray[Any], list[int]]:
    """Pair a flip matrix with the classes to show, which are those least often labelled right."""
    return matrix.numpy(), sorted(matrix.diagonal().argsort(stable=True)[:most_classes].tolist())


def _sheet(findings: Findings, rows: list[int], images: Split) -> bytes:
    """A file whose name cannot be drawn is known by its row in labels.csv."""
    drawn, captions = drawn_names(findings.class_names), []
    for line, row in enumerate(rows, start=2):
        x, given = findings.by_doubt[row], label_text(findings.labels.mask[row].numpy(), drawn)
        file = name if is_drawable(name := x.file.rpartition("/")[2]) else f"{LABELS}, row {line}"
        inferred = drawn[findings.class_names.index(x.inferred)]
        captions.append([file, f"given: {given}", f"{x.confidence:.0%} {inferred}"])
    title = f"{len(findings.suspects):,} of {len(findings.labels):,} labels are flagged."
    title += " These are the most doubtful."
    if names_key(findings.class_names):
        title += f" {LABELS_PAGE} names the numbered classes."
    tiles = torch.from_numpy(_pixels(images, rows, CAPTIONED_PIXELS))
    return captioned_png(tiles, captions, SHEET_COLUMNS, title)


def _pixels(images: Split, rows: list[int], side: int) -> NDArray[np.uint8]:
    """Read the user's own files if they are there, since people need more pixels than a model."""
    chosen = images[np.array(rows)]
    try:
        return chosen.originals.read(side)
    except UserError:
        return chosen.images[:]


def _jpeg(pixels: NDArray[np.uint8]) -> bytes:
    image = Image.fromarray(pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0])
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS), Image.Resampling.LANCZOS)
    image.save(buffer := io.BytesIO(), format="JPEG", quality=80 if image.width > 64 else 95)
    return buffer.getvalue()
