"""Each image's label and split, from a table or from the sub-folders that it lies in."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmark.folders.classes import Classes
from benchmark.folders.findings import Findings, printable
from benchmark.folders.label_table import Row, read_table
from benchmark.folders.listing import Listing
from benchmark.folders.spelling import class_order, folded, tidied

SPLITS = {
    **dict.fromkeys(["", "train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
}
UNKNOWN = -1  # a true label


class Entry(NamedTuple):
    file: str
    row: int
    given: tuple[int, ...]  # empty for a missing label
    true: int
    split: str


def read_entries(
    listing: Listing, table: Path | None, class_names: Sequence[str] | None, findings: Findings
) -> tuple[list[Entry], tuple[str, ...]]:
    """In the order of their files, so that the table's order changes nothing."""
    rows = read_table(table, findings) if table else _in_sub_folders(listing, findings)
    if class_names is not None:
        classes = Classes(list(map(tidied, class_names)), listed=True, several=table is not None)
    elif table:
        classes = Classes.named_in(
            (x for row in rows for x in (row.label, row.true_label)), findings
        )
    else:
        names = sorted({row.label for row in rows}, key=class_order)
        classes = Classes(names, listed=True, several=False)

    entries: dict[str, Entry] = {}
    repeated = []
    for row in rows:
        if (entry := _entry(row, listing, classes, findings)) is None:
            continue
        if (first := entries.setdefault(entry.file, entry)) is entry:
            continue
        if first.split != entry.split:
            what = f"is in {entry.split} here and in {first.split} in row {first.row}"
            findings.problem(f"{entry.file} {what}", entry.row)
        elif (first.given, first.true) != (entry.given, entry.true):
            findings.problem(f"{entry.file} has another label in row {first.row}", entry.row)
        else:
            repeated.append(f"row {entry.row}")
    findings.note("counted once, as they repeat an earlier row", repeated)
    if table:
        findings.note(
            "left out, as no row names them", [x for x in listing.images if x not in entries]
        )
    ordered = sorted(entries.values(), key=lambda entry: (folded(entry.file), entry.file))
    return _with_val_placed(ordered, findings), classes.names


def _entry(row: Row, listing: Listing, classes: Classes, findings: Findings) -> Entry | None:
    """A row with a wrong label still gives an entry, so that its image is checked too."""
    wrong, labels = [], []
    for text in (row.label, row.true_label):
        try:
            labels.append(classes.indices(text))
        except ValueError as error:
            wrong.append(str(error))
            labels.append(())
    given, true = labels
    if true[1:]:
        wrong.append(f"true_label {row.true_label!r} names more than one class")
    if (split := SPLITS.get(folded(row.split))) is None:
        wrong.append(f"split {row.split!r} is not train, test or val")
    files = listing.find(row.file) if row.number else [row.file]
    if not files:
        wrong.append(f"{row.file} is not in {listing.root}")
    elif files[1:]:
        wrong.append(f"{row.file} may be {' or '.join(files[:3])}. Write its whole path")
    for text in dict.fromkeys(wrong):
        findings.problem(text if row.number else f"{row.file}: {text}", row.number)
    if len(files) != 1:
        return None
    return Entry(files[0], row.number, given, true[0] if true else UNKNOWN, split or "train")


def _in_sub_folders(listing: Listing, findings: Findings) -> list[Row]:
    """class/image, or split/class/image."""
    paths = [name.split("/") for name in listing.images]
    splits = {parts[0]: _split_of(parts[0]) for parts in paths if parts[2:]}
    named = set(splits.values())
    by_split = "train" in named and named != {"train", None}  # beside `car`, `train` is a class
    rows, loose = [], []
    for name, parts in zip(listing.images, paths, strict=True):
        split, below = (splits.get(parts[0]), parts[1:]) if by_split else ("train", parts)
        if split and below[1:]:
            rows.append(Row(0, name, tidied(printable(below[0])), split))
        else:
            loose.append(name)
    tops = sorted({row.label for row in rows})
    findings.note("read as classes, not as splits", [top for top in tops if _split_of(top)])
    trained = {row.label for row in rows if row.split == "train"}
    spelt = {folded(label): label for label in sorted(trained)}
    rows = [
        row if row.label in trained else row._replace(label=spelt.get(folded(row.label), row.label))
        for row in rows
    ]
    findings.note("left out, as they lie in no split's or class's folder", loose)
    findings.note("left out, as their suffix is not an image's", sorted(listing.others))
    return rows


def _split_of(folder: str) -> str | None:
    return SPLITS.get(re.sub(r"(?<=.)[ _-]?(set|data|images)$", "", folded(folder)))


def _with_val_placed(entries: list[Entry], findings: Findings) -> list[Entry]:
    if any(entry.split == "test" for entry in entries):
        findings.note(
            "left out, as their split is val", [x.file for x in entries if x.split == "val"]
        )
        return [entry for entry in entries if entry.split != "val"]
    return [x._replace(split="test") if x.split == "val" else x for x in entries]
