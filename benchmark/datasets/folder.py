"""A user's folder as a dataset. Its content enters a cell's ids, and its paths never do."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.config.cell import Component
from benchmark.config.metadata import GIVEN
from benchmark.config.settings import (
    as_list,
    coerce,
    home_expanded,
    require_choice,
    require_count,
    resolved,
)
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageFiles, ImageSet, Split
from benchmark.datasets.importing.dataset import Collection, Source, collect
from benchmark.datasets.importing.problems import printable
from benchmark.errors import UserError
from delta_core.data.decoding import BIT_DEPTHS

log = logging.getLogger(__name__)

SOURCE_HINT = "_source_"
TEXT_KEYS = ("file_column", "label_column", "group_column", "encoding", "separator")
KEYS: tuple[str, ...] = ("images", "labels", "class_names", "single_labels", "test_share")
KEYS += ("bit_depth", "missing_labels", "decisions", "check_all", *TEXT_KEYS)


def load_folder(
    data_dir: Path,
    sha256: str,
    lone_labels: str,  # Only the annotation reads this.
    groups_sha256: str | None = None,  # Only the ids need this.
    *,
    hints: Mapping[str, Any],
    site: Site | None = None,
) -> ImageSet:
    plain = hints[SOURCE_HINT]
    paths = {key: plain[key] and Path(plain[key]) for key in ("images", "labels", "decisions")}
    source = Source(**plain | paths)
    found = collect(source, site.cache_dir if site else None)
    if found.sha256 != sha256:
        raise UserError(
            f"the images in {source.images} or their labels have changed since this cell was "
            "planned. Run the command again for the data as it is now."
        )
    files = ImageFiles(found.root, np.array(found.paths, object), found.looks, found.bit_depth)
    names = np.array(found.files, object)
    everything = Split(
        found.images, found.true, found.given, names, files, found.votes, found.facts
    )
    train, test = everything[~found.is_test], everything[found.is_test]
    return ImageSet(train, test, found.class_names, found.annotators, found.left_out)


def _source_of(
    tree: Mapping[str, Any], typed: Mapping[str, Any], to_corrupt: bool, measured: bool
) -> Source:
    """`typed` settings win over the cell's `tree`. A ${...} in a typed path is part of the path."""
    written = resolved({key: tree["dataset"].get(key) for key in KEYS})
    s = {key: typed.get(f"dataset.{key}", written[key]) for key in KEYS}
    if s["images"] is None:
        raise UserError("name the folder of images: dataset.images=DIR (docs/own_data.md)")
    require_choice("dataset.single_labels", s["single_labels"], "noisy", "trusted")
    share = s["test_share"]
    if share is not None and not 0 <= coerce(0.0, "dataset.test_share", share) < 1:
        raise UserError(f"dataset.test_share must be in [0, 1), not {share}")
    if (names := s["class_names"]) is not None:
        coerce([], "dataset.class_names", names)
    if any(isinstance(name, bool | None) or not str(name).strip() for name in names or ()):
        raise UserError(f"put each of dataset.class_names in quotes: they were read as {names}")
    side = coerce(0, "resolution", typed.get("resolution", tree.get("resolution")))
    require_count("resolution", side, least=4)
    if s["bit_depth"] not in (None, *BIT_DEPTHS):
        raise UserError(f"dataset.bit_depth must be from 8 to 16, not {s['bit_depth']}")
    texts: dict[str, Any] = {key: str(s[key]) for key in TEXT_KEYS if s[key] is not None}
    return Source(
        **texts,
        missing_labels=tuple(map(str, as_list(s["missing_labels"]))),
        bit_depth=s["bit_depth"] and int(s["bit_depth"]),
        images=home_expanded(str(s["images"])),
        labels=None if s["labels"] is None else home_expanded(str(s["labels"])),
        decisions=None if s["decisions"] is None else home_expanded(str(s["decisions"])),
        check_all=coerce(False, "dataset.check_all", s["check_all"] or False),
        side=side,
        class_names=None if names is None else tuple(map(str, names)),
        trusted=s["single_labels"] == "trusted",
        to_corrupt=to_corrupt,
        test_share=share,
        k=coerce(0, "evaluation.k", typed.get("evaluation.k", tree["evaluation"].get("k"))),
        measured=measured,
    )


class Reader:
    """This is planning's `FolderReader`. It reads each source once, and says what it found."""

    keys = KEYS

    def __init__(self, cache_dir: Path | None) -> None:
        self._cache_dir = cache_dir
        self._read = cache(self._collect)
        self._log_once = cache(log.log)

    def _collect(self, source: Source) -> Collection:
        found = collect(source, self._cache_dir)
        self._log_once(logging.INFO, "%s", _described(found, source))
        for note in found.notes:
            self._log_once(logging.WARNING, "%s", note)
        return found

    def label_kinds(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> list[str]:
        source = _source_of(tree, typed, False, measured)
        return self._read(source).kinds(source.trusted)

    def describe(
        self, tree: Mapping[str, Any], typed: Mapping[str, Any], measured: bool
    ) -> tuple[dict[str, Any], Callable[[Component], Component]]:
        source = _source_of(tree, typed, tree["annotation"]["kind"] != GIVEN, measured)
        found = self._read(source)
        classes, tests = len(found.class_names), int(found.is_test.sum())
        size = {"channels": found.images.shape[1], "classes": classes}
        size |= {"train_images": len(found.paths) - tests, "test_images": tests}
        to_the_next = [[c, (c + 1) % classes] for c in range(classes)]
        content = {key: x for key, x in tree["dataset"].items() if key not in KEYS} | {
            "sha256": found.sha256,
            "flips": tree["dataset"].get("flips") or to_the_next,
            "_size_": size,
            "lone_labels": "trusted" if source.labels_are_true else "noisy",
        }
        groups = found.facts.groups(found.looks.copies)
        if typed.get("split", tree.get("split")) == "val" and len(np.unique(groups)) < len(groups):
            content["groups_sha256"] = hashlib.sha256(groups.astype("<i8").tobytes()).hexdigest()
        return content, lambda dataset: _located(dataset, source)


def _located(dataset: Component, source: Source) -> Component:
    """Note where the files are. The paths are absolute, since a job may start elsewhere."""
    plain = {k: str(x.absolute()) if isinstance(x, Path) else x for k, x in asdict(source).items()}
    label = _title(source) if dataset.label == "folder" else dataset.label
    display = dataset.display | {"label": label}
    return replace(dataset, display=display, hints=dataset.hints | {SOURCE_HINT: plain})


def _title(source: Source) -> str:
    return printable(source.images.resolve().name)


def _described(found: Collection, source: Source) -> str:
    (lone, sets, blank), tests = found.label_counts, int(found.is_test.sum())
    names = found.class_names
    reading = "true" if source.to_corrupt else "trusted" if source.trusted else "noisy"
    count = f"{len(found.paths) - tests:,}"
    count += "" if source.check_all else f" training and {tests:,} test"
    return (
        f"{_title(source)}: {count} images in "
        f"{len(names)} classes ({', '.join(names[:10])}{', ...' if names[10:] else ''}).\n"
        f"{'Labels' if source.check_all else 'Training labels'}: {lone:,} single "
        f"(read as {reading}), {sets:,} candidate sets, {blank:,} blank."
    )
