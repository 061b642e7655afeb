"""A folder and its labels as arrays, with every problem in them found first."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmark.datasets.importing.hub_layouts import parquet_files, unpacked
from benchmark.datasets.importing.images import DecodedImages, Listing, decode_images_cached
from benchmark.datasets.importing.label_table import TableOptions
from benchmark.datasets.importing.labels import UNKNOWN, Entry, read_entries
from benchmark.datasets.importing.problems import Findings, printable
from benchmark.datasets.importing.votes import listed_votes
from benchmark.errors import UserError
from delta_core.data.decoding import DARK, NEARLY_BLACK
from delta_core.data.votes import Votes

CORRUPTED_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Source(TableOptions):
    """Where a user's data is, and how to read it.

    A single label is taken as true if it is `trusted`, or if an annotation is `to_corrupt` it. If
    samples will be `measured`, each class needs more than `k` images.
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

    @property
    def labels_are_true(self) -> bool:
        return self.trusted or self.to_corrupt


@dataclass(frozen=True)
class Collection:
    """`given` is a mask of images x classes, in which a full row is a missing label."""

    root: Path
    paths: list[str]
    images: NDArray[np.uint8]
    digests: NDArray[np.uint8]
    given: NDArray[np.bool_]
    true: NDArray[np.int64]
    is_test: NDArray[np.bool_]
    class_names: tuple[str, ...]
    votes: Votes | None
    annotators: tuple[str, ...]
    notes: list[str]

    @property
    def files(self) -> list[str]:
        return list(map(printable, self.paths))

    @cached_property
    def sha256(self) -> str:
        """Hash what was read, so that the same data keeps its id however it is saved or placed."""
        names = [[name.casefold() for name in self.class_names], self.files, self.images.shape]
        digest = hashlib.sha256(json.dumps(names).encode())
        for array in (self.images, self.given, self.true.astype("<i8"), self.is_test):
            digest.update(np.ascontiguousarray(array).data)
        if self.votes is not None:
            digest.update(json.dumps(self.annotators).encode())
            for piece in self.votes.as_bytes():
                digest.update(piece)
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
    if source.labels_are_true:
        entries = [_taken_as_true(entry) for entry in entries]
    useless = {x.file for x in entries if x.split == "test" and not x.given and x.true == UNKNOWN}
    findings.note("left out, as test images with no label", sorted(useless))
    entries = [entry for entry in entries if entry.file not in useless]

    decoded = decode_images_cached(
        listing.root, [x.file for x in entries], source.side, cache_dir, source.bit_depth
    )
    for index, fault in sorted(decoded.faults.items()):
        findings.problem(f"{entries[index].file} {fault}", entries[index].row)
    if not decoded.faults and decoded.images.max(initial=0) <= DARK:
        findings.notes.append(NEARLY_BLACK)
    copies = _copies(decoded)
    entries = _with_test_share(entries, copies, source)
    _check_copies(entries, copies, findings)
    _check_classes(entries, class_names, source, findings)
    findings.stop_if_any()

    given = np.zeros((len(entries), len(class_names)), bool)
    rows = np.repeat(np.arange(len(entries)), [len(entry.given) for entry in entries])
    given[rows, [label for entry in entries for label in entry.given]] = True
    given[~given.any(axis=1)] = True
    # A majority that is taken as true leaves nothing to weigh.
    each = [] if source.labels_are_true else [entry.votes or {} for entry in entries]
    votes, annotators = listed_votes(each, len(class_names), findings)
    return Collection(
        images=decoded.images,
        given=given,
        true=np.array([entry.true for entry in entries], np.int64),
        is_test=np.array([entry.split == "test" for entry in entries]),
        class_names=class_names,
        notes=list(map(printable, findings.notes)),
        paths=[entry.file for entry in entries],
        digests=decoded.digests,
        root=listing.root,
        votes=votes,
        annotators=annotators,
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


def _copies(decoded: DecodedImages) -> list[list[int]]:
    """Group the entries that have the same pixels, in an order that is as good as random."""
    groups = defaultdict(list)
    for index, digest in enumerate(decoded.digests):
        if index not in decoded.faults:
            groups[digest.tobytes()].append(index)
    return [groups[digest] for digest in sorted(groups)]


def _with_test_share(entries: list[Entry], copies: list[list[int]], source: Source) -> list[Entry]:
    """Hold out a share of each class. Copies stay together, and unlabelled images stay in."""
    if any(entry.split == "test" for entry in entries):
        if source.test_share:
            raise UserError("dataset.test_share is for data that has no test split of its own")
        return entries
    default = CORRUPTED_TEST_SHARE if source.to_corrupt else 0.0
    share = default if source.test_share is None else source.test_share
    by_class = defaultdict(list)
    for group in copies:
        entry = entries[group[0]]
        if label := (entry.true,) if source.to_corrupt else entry.given:
            by_class[label[0]].append(group)
    taken = [x for groups in by_class.values() for x in groups[: round(share * len(groups))]]
    held = {index for group in taken for index in group}
    return [x._replace(split="test") if i in held else x for i, x in enumerate(entries)]


def _check_copies(entries: list[Entry], copies: list[list[int]], findings: Findings) -> None:
    differing = []
    for first, *others in ([entries[i] for i in group] for group in copies if group[1:]):
        where = f" in row {first.row}" if first.row else ""
        for other in others:
            same = f"{other.file} is the same image as {first.file}{where}"
            if other.split != first.split:
                findings.problem(f"{same}, so train and test overlap", other.row)
            elif UNKNOWN != other.true != first.true != UNKNOWN:
                findings.problem(f"{same}, with another true label", other.row)
            elif other.given != first.given:
                differing.append(f"{first.file} = {other.file}")
    findings.note("kept, though they are the same image with different labels", differing)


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
    if source.to_corrupt:
        return
    sure = [x for x in train if x.true != UNKNOWN and x.given and (source.trusted or x.given[1:])]
    belied = [f"row {x.row}" for x in sure if x.true not in x.given]
    findings.note("labels that are trusted, though their true_label is another", belied)
    sizes = Counter(label for entry in train for label in entry.given)
    rare = [f"{name} ({sizes[i]})" for i, name in enumerate(class_names) if sizes[i] <= source.k]
    findings.note("classes that few training labels name", rare)
