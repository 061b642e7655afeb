"""Classifying a user's images with a finished run, into a CSV file."""

import csv
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmark.config.settings import home_expanded
from benchmark.config.site import Site
from benchmark.datasets.cache import encoded
from benchmark.datasets.importing.conversion import decode_images
from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.problems import Findings, printable
from benchmark.errors import UserError
from benchmark.evaluation.inference import Predictor, inference_of
from benchmark.models.saved_model import projection_of, require_replaceable
from benchmark.support.files import csv_of, csv_untext, write_atomically
from benchmark.training.build import build_autoencoder, build_encoder
from benchmark.training.stored_run import StoredRun
from delta_core.data.datasets import in_parts
from delta_core.data.decoding import with_channels

log = logging.getLogger(__name__)

BYTES_AT_ONCE = 500_000_000


@torch.no_grad()
def write_predictions(
    run: StoredRun, predictor: Predictor, site: Site, out_file: Path, settings: Mapping[str, Any]
) -> tuple[int, list[str]]:
    """Return how many images got a row, and what is wrong with each of the others."""
    if not run.method.can_predict:
        raise UserError(f"{run.cell.method.name} only samples, and cannot classify")
    require_replaceable([] if settings["overwrite"] else [out_file], _is_predictions)
    root, files = _image_files(home_expanded(settings["images"]))
    channels, side, inputs_of = _preparation(run, site, predictor.device)
    how, faults, read, pieces = replace(inference_of(run.cell), input_sigma=0.0), [], [], []
    for some in in_parts(files, max(1, BYTES_AT_ONCE // (3 * side**2))):
        made = decode_images(root, some, side, settings["bit_depth"] or run.bit_depth)
        faults += [f"{printable(some[i])} {why}" for i, why in sorted(made.faults.items())]
        if rows := [row for row in range(len(some)) if row not in made.faults]:
            pixels = torch.from_numpy(with_channels(made.images[rows], channels))
            pieces.append(predictor.classify("classifying", inputs_of(pixels), how))
            read += [some[row] for row in rows]
    if not read:
        return 0, faults
    columns = ["file", "predicted", *(f"p({name})" for name in run.class_names)]
    cells = (
        [printable(file), run.class_names[int(p.argmax())], *p.round(decimals=6).tolist()]
        for file, p in zip(read, torch.cat(pieces).double().softmax(dim=1), strict=True)
    )
    lines = (dict(zip(columns, line, strict=True)) for line in cells)
    write_atomically(out_file, csv_of(columns, lines))
    return len(read), faults


def _image_files(images: Path) -> tuple[Path, list[str]]:
    if images.is_file():
        return images.parent, [images.name]
    listing, skipped = Listing(images), Findings("")
    skipped.note("left out, as their suffix is not an image's", listing.others)
    for note in skipped.notes:
        log.warning("%s", printable(note))
    if not listing.images:
        raise UserError(f"there is no image in {images}")
    return images, listing.images


def _preparation(
    run: StoredRun, site: Site, device: torch.device
) -> tuple[int, int, Callable[[Tensor], Tensor]]:
    """Return the channels and side that training saw, and what turns such pixels into inputs."""
    if space := run.cell.training.space:
        projection = projection_of(run)
        encoder = build_encoder("space.encoder", space.encoder, space.side, site)
        return 3, encoder.side, lambda x: projection.encode(encoded(encoder, x.to(device)))
    if frozen := run.method.frozen_encoder:
        return 3, frozen.side, lambda pixels: pixels
    channels, _, side = run.image_shape
    if autoencoder := build_autoencoder(run.cell, run.image_shape, site):
        return channels, side, lambda pixels: encoded(autoencoder, pixels.to(device))
    return channels, side, lambda pixels: pixels


def _is_predictions(path: Path) -> bool:
    """A file counts as corrected by hand once a row does not name its likeliest class."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header = next(rows := csv.reader(file))
            if header[:2] != ["file", "predicted"] or not header[2:]:
                return False
            place = {name: index for index, name in enumerate(header)}
            return all(
                float(row[place[f"p({csv_untext(row[1])})"]]) == max(map(float, row[2:]))
                for row in rows
            )
        except (StopIteration, ValueError, LookupError, csv.Error):
            return False
