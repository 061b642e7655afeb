"""The files that a person gets: labels.csv, labels.html and mistakes.png."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from benchmark.cleaning.findings import Findings
from benchmark.cleaning.given import Pictures, label_texts
from benchmark.cleaning.page import review_page
from benchmark.cleaning.summary import counts_of
from benchmark.evaluation.contact_sheets import CAPTIONED_PIXELS, captioned_png
from benchmark.runs.folder import LABELS, LABELS_PAGE, MISTAKES
from benchmark.support.files import csv_of
from benchmark.support.lettering import drawn_names, is_drawable, names_key

FILES = (LABELS, LABELS_PAGE, MISTAKES)
SHEET_COLUMNS, SHEET_IMAGES = 8, 40


@dataclass(frozen=True)
class LabelReview:
    """`files` has each file's content by its name, and `counts` sums the findings up."""

    files: dict[str, bytes]
    counts: dict[str, Any]


def write_up(findings: Findings, dataset_name: str) -> LabelReview:
    """Without images there is no sheet, and the page has no pictures."""
    counts, order = counts_of(findings), findings.table_order()
    cells = zip(*(column[order].tolist() for column in findings.columns.values()), strict=True)
    lines = (dict(zip(findings.columns, map(_written, row), strict=True)) for row in cells)
    files = {
        LABELS: csv_of(list(findings.columns), lines).encode(),
        LABELS_PAGE: review_page(findings, counts, f"The labels of {dataset_name}").encode(),
    }
    if findings.given.pictures:
        files[MISTAKES] = _sheet(findings, counts["flagged"], findings.given.pictures)
    return LabelReview(files, counts)


def _written(value: Any) -> Any:
    return "true" if value is True else "" if value is False or value != value else value


def _sheet(findings: Findings, flagged: int, pictures: Pictures) -> bytes:
    """A file whose name cannot be drawn is known by its row in labels.csv."""
    given, rows = findings.given, findings.order[: min(flagged or SHEET_IMAGES, SHEET_IMAGES)]
    drawn, jpegs = drawn_names(given.class_names), pictures(rows.tolist(), CAPTIONED_PIXELS)
    labels, captions = label_texts(given.labels.mask[rows].numpy(), drawn), []
    places = findings.table_order().argsort()[rows] + 2
    for row, label, line in zip(rows.tolist(), labels, places, strict=True):
        name, sure = given.files[row].rpartition("/")[2], findings.relabelled.confidence[row]
        file = name if is_drawable(name) else f"{LABELS}, row {line}"
        captions.append(
            [file, f"given: {label}", f"{sure:.0%} {drawn[findings.likeliest[row, 0]]}"]
        )
    title = f"{flagged:,} of {len(given.labels):,} labels seem wrong. These are the most doubtful."
    if names_key(given.class_names):
        title += f" {LABELS_PAGE} names the numbered classes."
    tiles = np.stack([_tile(jpegs.get(row)) for row in rows.tolist()]).transpose(0, 3, 1, 2)
    return captioned_png(torch.from_numpy(tiles), captions, SHEET_COLUMNS, title)


def _tile(jpeg: bytes | None) -> Any:
    image = Image.open(io.BytesIO(jpeg)) if jpeg else Image.new("L", (1, 1), "grey")
    return np.asarray(ImageOps.pad(image.convert("RGB"), (CAPTIONED_PIXELS,) * 2, color="white"))
