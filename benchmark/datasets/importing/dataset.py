"""A folder and its labels as arrays, with every problem in them found first."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.importing.conversion import Converted, decode_images_cached
from benchmark.datasets.importing.decisions import read_decisions
from benchmark.datasets.importing.hub_layouts import parquet_files, unpacked
from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.label_table import TableOptions
from benchmark.datasets.importing.labels import UNKNOWN, Entry, read_entries, with_val_placed
from benchmark.datasets.importing.problems import Findings, printable
from benchmark.datasets.importing.row_facts import EXCLUDED, UNREADABLE, LeftOut, RowFacts
from benchmark.datasets.importing.splits import check_copies, with_test_share
from delta_core.data.datasets import Images, in_parts, subset
from delta_core.data.decoding import DARK, NEARLY_BLACK
from delta_core.data.looks import Looks
from delta_core.data.votes import Votes, listed_votes

# Every command would wait minutes for a larger set's hash, so its images' own digests stand in.
MOST_BYTES_HASHED = 8_000_000_000


@dataclass(frozen=True)
class Source(TableOptions):
    """Where a user's data is, and how to read it.

    A single label is taken as true if it is `trusted`, or if an annotation is `to_corrupt` it. If
    samples will be `measured`, each class needs more than `k` images. To `check_all`, every image
    is kept for training whatever its split, and a few that cannot be read are only listed.
    """

    images: Path
    labels: Path | None
    side: int
    trusted: bool = False
    to_corrupt: bool = False
    test_share: float | None = None
    k: int = 3
    measured: bool = True
    bit_depth: int | None = None
    decisions: Path | None = None
    check_all: bool = False

    @property
    def labels_are_true(self) -> bool:
        return self.trusted or self.to_corrupt


@dataclass(frozen=True)
class Collection:
    """`given` is a mask of images x classes, in which a full row is a missing label."""

    root: Path
    paths: list[str]
    images: Images
    looks: Looks
    facts: RowFacts
    left_out: tuple[LeftOut, ...]
    given: NDArray[np.bool_]
    true: NDArray[np.int64]
    is_test: NDArray[np.bool_]
    class_names: tuple[str, ...]
    votes: Votes | None
    annotators: tuple[str, ...]
    notes: list[str]
    bit_depth: int | None

    @property
    def files(self) -> list[str]:
        return list(map(printable, self.paths))

    @cached_property
    def sha256(self) -> str:
        """Hash what was read, so that the same data keeps its id however it is saved or placed."""
        names = [[name.casefold() for name in self.class_names], self.files, self.images.shape]
        digest = hashlib.sha256(json.dumps(names).encode())
        pixels: Iterable[NDArray[Any]] = in_parts(self.images)
        if 3 * len(self.paths) * self.images.shape[-1] ** 2 > MOST_BYTES_HASHED:
            pixels = [self.looks.digests]
        for array in chain(pixels, [self.given, self.true.astype("<i8"), self.is_test]):
            digest.update(np.ascontiguousarray(array).data)
        if self.votes is not None:
            digest.update(json.dumps(self.annotators).encode())
            for piece in self.votes.as_bytes():
                digest.update(piece)
        if (facts := self.facts).verified.any():
            digest.update(repr([x.tolist() for x in (facts.verified, facts.earlier)]).encode())
            digest.update(facts.in_bulk.tobytes())
        if (facts.group != "").any():
            digest.update(json.dumps(facts.group.tolist()).encode())
        if self.left_out or (facts.split != np.where(self.is_test, "test", "train")).any():
            digest.update(json.dumps([self.left_out, facts.split.tolist()]).encode())
        return digest.hexdigest()

    @cached_property
    def label_counts(self) -> tuple[int, int, int]:
        """Count the training images with one label, with several, and with none."""
        sizes = self.given.sum(axis=1)[~self.is_test]
        lone, blank = int((sizes == 1).sum()), int((sizes == len(self.class_names)).sum())
        return lone, len(sizes) - lone - blank, blank

    def kinds(self, trusted: bool) -> list[str]:
        """This mirrors `WeakLabels.kinds`, which planning cannot call because it needs torch."""
        lone, sets, blank = self.label_counts
        verified = np.flatnonzero(self.facts.verified)
        lone -= int(((self.given[verified].sum(axis=1) == 1) & ~self.is_test[verified]).sum())
        found = {"noisy": lone and not trusted, "ambiguous": sets, "semi": blank and not sets}
        return [kind for kind, present in found.items() if present] or ["clean"]


def collect(source: Source, cache_dir: Path | None) -> Collection:
    findings = Findings(str(source.labels or source.images))
    packed = parquet_files(source.images)
    listing = Listing(unpacked(packed, cache_dir) if packed else source.images)
    entries, class_names = read_entries(listing, source.labels, source, findings)
    if not entries or len(class_names) < 2:
        findings.problem(_too_little(source, bool(entries), class_names))
        findings.stop_if_any()
    entries, left_out = _decided(entries, class_names, source.decisions)
    if source.labels_are_true:
        entries = [_taken_as_true(entry) for entry in entries]
    if not source.check_all:
        entries = _for_a_cell(entries, findings)
    entries, made, unreadable = _converted(entries, listing.root, source, cache_dir, findings)
    images, looks = made.images, made.looks
    if not unreadable and all(part.max() <= DARK for part in in_parts(images)):
        findings.notes.append(NEARLY_BLACK)
    groups = _facts(entries).groups(looks.copies)
    entries = with_test_share(entries, groups, looks, source.test_share, source.to_corrupt)
    facts = _facts(entries)
    if source.check_all:
        entries = [entry._replace(split="train") for entry in entries]
    check_copies(entries, groups, looks, findings)
    _check_classes(entries, class_names, source, findings)
    findings.stop_if_any()

    given = np.zeros((len(entries), len(class_names)), bool)
    rows = np.repeat(np.arange(len(entries)), [len(entry.given) for entry in entries])
    given[rows, [label for entry in entries for label in entry.given]] = True
    given[~given.any(axis=1)] = True
    # A majority that is taken as true leaves nothing to weigh.
    each = [] if source.labels_are_true else [entry.votes or {} for entry in entries]
    votes, annotators = listed_votes(each, len(class_names))
    return Collection(
        images=images,
        given=given,
        true=np.array([entry.true for entry in entries], np.int64),
        is_test=np.array([entry.split == "test" for entry in entries]),
        class_names=class_names,
        notes=list(map(printable, findings.notes)),
        paths=[entry.file for entry in entries],
        looks=looks,
        facts=facts,
        left_out=(*unreadable, *left_out),
        root=listing.root,
        votes=votes,
        annotators=tuple(map(printable, annotators)),
        bit_depth=made.bit_depth,
    )


def _too_little(source: Source, any_image: bool, class_names: Sequence[str]) -> str:
    if source.labels and not any_image:
        return "no row names an image"
    found = f"only the class {class_names[0]}" if class_names else "no class"
    if source.labels:
        return f"the labels name {found}, and at least two are needed"
    return f"it has {found}. Give each a sub-folder, or name a table: dataset.labels=FILE.csv"


def _taken_as_true(entry: Entry) -> Entry:
    lone = len(entry.given) == 1 and entry.true == UNKNOWN
    return entry._replace(true=entry.given[0]) if lone else entry


def _decided(
    entries: list[Entry], class_names: Sequence[str], path: Path | None
) -> tuple[list[Entry], list[LeftOut]]:
    """Apply a person's decisions, and return the entries that stay and those that are excluded."""
    if path is None:
        return entries, []
    decisions = read_decisions(path, {printable(x.file) for x in entries}, class_names)
    kept, excluded = [], []
    for x in entries:
        if not (decision := decisions.get(printable(x.file))):
            kept.append(x)
        elif decision.excludes:
            excluded.append(LeftOut(printable(x.file), x.given, x.split, EXCLUDED))
        else:
            given = x.given if decision.label is None else (decision.label,)
            x = x._replace(given=given, earlier=x.given)
            kept.append(x._replace(verified=True, in_bulk=decision.in_bulk))
    return kept, excluded


def _for_a_cell(entries: list[Entry], findings: Findings) -> list[Entry]:
    entries = with_val_placed(entries, findings)
    useless = {x.file for x in entries if x.split == "test" and not x.given and x.true == UNKNOWN}
    findings.note("left out, as test images with no label", sorted(useless))
    return [entry for entry in entries if entry.file not in useless]


def _converted(
    entries: list[Entry], root: Path, source: Source, cache_dir: Path | None, findings: Findings
) -> tuple[list[Entry], Converted, list[LeftOut]]:
    """Return the readable entries with their images and looks, and then the others."""
    faults = [(entry, f"is not in {root}") for entry in entries if entry.is_missing]
    if entries := [entry for entry in entries if not entry.is_missing]:
        made = decode_images_cached(
            root, [x.file for x in entries], source.side, cache_dir, source.bit_depth
        )
        faults += [(entries[row], why) for row, why in sorted(made.faults.items())]
        rows = np.delete(np.arange(len(entries)), list(made.faults))
        entries = [entries[row] for row in rows.tolist()]
    if not source.check_all or len(faults) > len(entries):
        for entry, why in faults:
            findings.problem(f"{entry.file} {why}", entry.row)
    if not entries:
        findings.problem("no image is left to read")
        findings.stop_if_any()
    # Where the folder lies is no part of the data, and so must stay out of its id.
    unreadable = [
        LeftOut(
            printable(x.file), x.given, x.split, UNREADABLE, "is missing" if x.is_missing else why
        )
        for x, why in faults
    ]
    if made.faults:
        made = replace(made, images=subset(made.images, rows), looks=made.looks[rows])
    return entries, made, unreadable


def _facts(entries: Sequence[Entry]) -> RowFacts:
    names = (field.name for field in fields(RowFacts))
    return RowFacts.of(len(entries), **{x: list(map(attrgetter(x), entries)) for x in names})


def _check_classes(
    entries: list[Entry], class_names: Sequence[str], source: Source, findings: Findings
) -> None:
    if not (train := [entry for entry in entries if entry.split == "train"]):
        findings.problem("no image is left for training")
        return
    unknown = [entry for entry in entries if entry.true == UNKNOWN]
    for entry in unknown if source.to_corrupt else ():
        what = "has no single label to corrupt. Give it a true_label, or use annotation=given"
        findings.problem(f"{entry.file} {what}", entry.row)
    rows = {label: x.row for x in reversed(entries) for label in (*x.given, x.true)}
    if source.measured and all(entry.true != UNKNOWN for entry in train):
        sizes = Counter(entry.true for entry in train)
        for index in [index for index in range(len(class_names)) if sizes[index] <= source.k]:
            findings.problem(
                f"{class_names[index]!r} is the true class of {sizes[index]} training images, and "
                f"density and coverage need more than evaluation.k={source.k}. Add images, drop "
                "the class, or write extractor=none",
                rows.get(index, 0),
            )
    if source.to_corrupt or source.check_all:  # Cleaning reports the rest itself.
        return
    sure = [x for x in train if x.true != UNKNOWN and x.given and (source.trusted or x.given[1:])]
    belied = [f"row {x.row}" for x in sure if x.true not in x.given]
    findings.note("labels that are trusted, though their true_label is another", belied)
    sizes = Counter(label for entry in train for label in entry.given)
    rare = [f"{name} ({sizes[i]})" for i, name in enumerate(class_names) if sizes[i] <= source.k]
    findings.note("classes that few training labels name", rare)
