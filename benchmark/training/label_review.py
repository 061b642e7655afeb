"""labels.csv and mistakes.png: what a trained model makes of its own training labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmark.csv_text import csv_of
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.folders.squares import squares
from benchmark.planning.cell import Cell
from benchmark.planning.own_data import SOURCE
from benchmark.training.sheets import CAPTIONED_PIXELS, captioned_png
from delta_core import WeakLabels, relabel

COLUMNS = ("file", "given", "inferred", "confidence")
SHEET_COLUMNS, SHEET_ROWS = 8, 5


@dataclass(frozen=True)
class LabelReview:
    csv: str
    sheet_png: bytes
    counts: dict[str, int]


def review_labels(
    cell: Cell, data: ImageSet, labels: WeakLabels, rows: Tensor, logits: Tensor
) -> LabelReview:
    """Of the training images at `rows`. Their true labels are not looked at."""
    found = relabel(logits, labels[rows])
    confidence, inferred = (x[found.order].tolist() for x in found.posterior.max(dim=1))
    rows, names = rows[found.order], data.class_names
    own = data.train.files
    files = [f"train/{row}" if own is None else own[row] for row in rows.tolist()]
    given = [_written(mask, names) for mask in labels.mask[rows].numpy()]
    lines = [
        dict(zip(COLUMNS, (file, label, names[index], round(sure, 4)), strict=True))
        for file, label, index, sure in zip(files, given, inferred, confidence, strict=True)
    ]
    flagged, shown = int(found.flagged.sum()), SHEET_COLUMNS * SHEET_ROWS
    captions = [
        [files[i].rpartition("/")[2], f"given: {given[i]}", f"{confidence[i]:.0%} {names[index]}"]
        for i, index in enumerate(inferred[: min(shown, flagged or shown)])
    ]
    title = f"{flagged:,} of {len(rows):,} labels are flagged. These are the most doubtful."
    tiles = _tiles(cell, data.train[rows[: len(captions)].numpy()])
    sheet = captioned_png(tiles, captions, SHEET_COLUMNS, title)
    return LabelReview(csv_of(COLUMNS, lines), sheet, {"images": len(rows), "flagged": flagged})


def _written(mask: np.ndarray, names: Sequence[str]) -> str:
    return "" if mask.all() else "|".join(names[index] for index in np.flatnonzero(mask).tolist())


def _tiles(cell: Cell, split: Split) -> Tensor:
    """From the user's own files if they are there: a person needs more pixels than training had."""
    if (source := cell.dataset.hints.get(SOURCE)) and split.files is not None:
        larger = squares(source.images, list(split.files), CAPTIONED_PIXELS)
        if not larger.faults:
            return torch.from_numpy(larger.images)
    return torch.from_numpy(split.images)
