"""Cleaned labels in one call, by the method of `delta-bench relabel`."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.cleaning.examining import examine
from benchmark.cleaning.findings import Findings
from benchmark.cleaning.given import Given, as_jpeg
from benchmark.cleaning.review import FILES, write_up
from benchmark.cleaning.summary import counts_of
from benchmark.config.hub import model_folder, pin, short_name
from benchmark.config.settings import home_expanded
from benchmark.datasets.importing.decisions import read_decisions
from benchmark.datasets.importing.folder_labels import SPLITS
from benchmark.datasets.importing.problems import printable
from benchmark.datasets.importing.row_facts import EXCLUDED, UNREADABLE, LeftOut, RowFacts
from benchmark.support.files import write_atomically
from benchmark.training.runtime import AUTOCAST, chosen_precision
from delta_core import WeakLabels
from delta_core.data.containers import as_features, taken_apart
from delta_core.data.decoding import Decoder, ImageError, square_pixels
from delta_core.data.images import ValueRange, decoded
from delta_core.data.looks import UNREAD, Looks, look_at
from delta_core.labels.crossfit import ProbeSettings
from delta_core.labels.given import as_weak_labels
from delta_core.methods.encoders import encode
from delta_core.support.devices import autocasting

PICTURE_PIXELS = 224


@dataclass(frozen=True)
class CleanedLabels:
    """`classes` and `posterior` have a row for each image, in the order of the input."""

    class_names: tuple[str, ...]
    classes: Tensor
    """This is the index of the likeliest class, given the image and its label."""
    posterior: Tensor
    """These are N x C probabilities, whose largest is the confidence in that class."""
    suspects: Tensor
    """These rows' labels lack that class. The likeliest mistakes come first."""
    warning: str | None
    """If this is set, the classifier was too weak to overrule any label."""
    _found: Findings = field(repr=False)
    _rows: Tensor = field(repr=False)  # These are the input's rows, with those left out last.

    @property
    def names(self) -> list[str]:
        return [self.class_names[index] for index in self.classes.tolist()]

    @cached_property
    def findings(self) -> pd.DataFrame:
        """This has the columns of labels.csv, with a row for each image, in the input's order."""
        return pd.DataFrame(self._found.columns, index=self._rows.numpy()).sort_index()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """These are the counts that `relabel` prints."""
        return counts_of(self._found)

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write labels.csv and labels.html, and mistakes.png if images were given.

        An image is known by its path if it had one, and otherwise by its row, from 0. If one of
        these files is there with other content, it raises `FileExistsError` and writes nothing.
        """
        folder, files = Path(folder).expanduser(), write_up(self._found, "your images").files
        for path in filter(Path.exists, (folder / name for name in FILES)):
            if path.read_bytes() != files.get(path.name):
                raise FileExistsError(f"{path} holds something else. Name another folder.")
        for name, content in files.items():
            write_atomically(folder / name, content)


def clean_labels(
    data: Any,
    labels: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    groups: Any = None,
    split: Any = None,
    verified: Any = None,
    decisions: str | os.PathLike[str] | None = None,
    encoder: str = "facebook/dinov2-small",
    device: torch.device | str = "cpu",
    precision: str = "auto",
    trusted: bool = False,
    separator: str | None = None,
    missing_labels: Collection[str | int] = (),
    value_range: ValueRange | None = None,
    bit_depth: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> CleanedLabels:
    """Find each image's likeliest class, and what to do about it.

    `data` is an N x D array or table of features, or images, which `encoder` turns into such. The
    images and `labels` are read as by `delta_core.fit`. `groups`, `split` and `verified` have an
    entry for each image, as those columns of a label table do, and `decisions` is the file that the
    page saves. `settings` are the probe's. `precision` is the encoder's: float32, bfloat16, or auto
    for the second where `device` has it.
    """
    if precision not in ("auto", *AUTOCAST):
        raise ValueError(f"precision must be auto, float32 or bfloat16, not {precision!r}")
    chosen, device, images = ProbeSettings(**settings), torch.device(device), None
    features, labels = as_features(data, labels)
    if features is not None:
        inputs = features
        if not all(part.isfinite().all() for part in inputs.split(10_000)):
            raise ValueError("the features hold values that are not finite")
        files = list(map(str, range(len(inputs))))
    else:
        each, labels, class_names = taken_apart(data, labels, class_names)
        images = _Images(decoded(each, 3, value_range, Decoder(bit_depth)), chosen.side)
        files = images.files
    weak, names = as_weak_labels(labels, class_names, trusted, separator, missing_labels)
    if len(weak) != len(files):
        raise ValueError(f"got {len(files)} images and {len(weak)} labels")
    facts = _facts(len(files), weak.groups if groups is None else groups, split, verified)
    weak, excluded = _decided(weak.to("cpu"), facts, files, names, decisions)
    absent = dict.fromkeys(excluded, (EXCLUDED, "")) | (images.faults if images else {})
    given, rows = _without(Given(weak, names, files, facts), absent)
    chosen.require_labels(given.labels)

    source, looks, used = "a classifier on these features", None, rows[: len(given.files)]
    if images:
        network = ImageEncoder(_model_files(encoder), chosen.side)
        with autocasting(device, AUTOCAST[chosen_precision(precision, device)]):
            inputs = encode(network, np.stack([images.squares[x] for x in used]), device).float()
        source, looks = network.name, Looks.of([images.looks[x] for x in used])
        jpegs = [images.jpegs[x] for x in used]
        given = replace(given, pictures=lambda some, _: {row: jpegs[row] for row in some})
    elif absent:
        inputs = inputs[used]
    found = examine(inputs.to(device), given, looks, chosen, seed, source)
    result, posterior = found.relabelled, found.relabelled.posterior
    if absent:
        posterior = weak.uniform().index_copy(0, used, posterior)
    suspects = used[result.order[: int(result.flagged.sum())]]
    return CleanedLabels(
        names, posterior.argmax(1), posterior, suspects, result.warning, found, rows
    )


class _Images:
    """One pass over the images keeps all that is needed of each, since it may be the only one."""

    def __init__(self, each: Iterator[tuple[Path | str, Any]], side: int) -> None:
        self.files, self.squares, self.looks, self.jpegs = [], [], [], []
        self.faults: dict[int, tuple[str, str]] = {}
        for row, (name, image) in enumerate(each):
            is_broken = isinstance(image, ImageError)
            self.faults |= {row: (UNREADABLE, str(image))} if is_broken else {}
            self.files.append(printable(str(name if isinstance(name, Path) else row)))
            self.squares.append(None if is_broken else square_pixels(image, side, whole=True))
            self.looks.append(UNREAD if is_broken else look_at(image))
            self.jpegs.append(b"" if is_broken else as_jpeg(image, PICTURE_PIXELS))
        if 2 * len(self.faults) > len(self.files):
            row, (_, why) = next(iter(self.faults.items()))
            raise ValueError(f"most of the images cannot be read: {self.files[row]} {why}")


def _facts(count: int, groups: Any, split: Any, verified: Any) -> RowFacts:
    def listed(values: Any) -> list[Any]:
        return [None if pd.isna(x) else x for x in getattr(values, "tolist", lambda: values)()]

    known: dict[str, list[Any]] = {}
    if groups is not None:
        known["group"] = ["" if x is None else str(x) for x in listed(groups)]
    if split is not None:
        known["split"] = [SPLITS.get(str(x or "").casefold(), "") for x in listed(split)]
        if not all(known["split"]):
            raise ValueError("each entry of `split` must be train, val or test")
    if verified is not None:
        known["verified"] = [x or False for x in listed(verified)]
        if not set(known["verified"]) <= {True, False}:
            raise ValueError("`verified` must say True or False for each image")
    return RowFacts.of(count, **known)


def _decided(
    labels: WeakLabels, facts: RowFacts, files: list[str], names: Sequence[str], path: Any
) -> tuple[WeakLabels, list[int]]:
    """Return the labels after the decisions, and the excluded rows. It fills in the `facts`."""
    mask, excluded = labels.mask.clone() if path else labels.mask, []
    decisions = read_decisions(Path(path).expanduser(), set(files), names) if path else {}
    for row, decision in ((n, decisions[x]) for n, x in enumerate(files) if x in decisions):
        if decision.excludes:
            excluded.append(row)
            continue
        facts.earlier[row] = _named(mask[row])
        facts.verified[row], facts.in_bulk[row] = True, decision.in_bulk
        if decision.label is not None:
            mask[row] = torch.arange(len(names)) == decision.label
    trusted = labels.trusted | torch.from_numpy(facts.verified)
    return replace(labels, mask=mask, trusted=trusted), excluded


def _without(given: Given, absent: dict[int, tuple[str, str]]) -> tuple[Given, Tensor]:
    """Leave these rows out. Also return the rows that stay, followed by those."""
    used = np.delete(np.arange(len(given.files)), list(absent))
    rows, splits = torch.tensor([*used.tolist(), *absent]), given.facts.split
    if not absent:
        return given, rows
    left_out = [
        LeftOut(given.files[row], _named(given.labels.mask[row]), splits[row], *why)
        for row, why in absent.items()
    ]
    labels, files = given.labels[rows[: len(used)]], [given.files[row] for row in used.tolist()]
    return Given(labels, given.class_names, files, given.facts[used], left_out=left_out), rows


def _named(mask: Tensor) -> tuple[int, ...]:
    return () if mask.all() else tuple(mask.nonzero()[:, 0].tolist())


def _model_files(model: str) -> ModelFiles:
    pinned, folder = pin(str(model), None), home_expanded(str(model))
    return ModelFiles(folder if folder.is_dir() else model_folder(pinned, None), short_name(pinned))
