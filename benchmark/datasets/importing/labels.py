"""Each image's classes and split, from a table's rows or from the sub-folder that it lies in."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.folder_labels import SPLITS, rows_of_folder
from benchmark.datasets.importing.images import PHONES_SUFFIXES, Listing, suffix
from benchmark.datasets.importing.label_table import Row, TableOptions, read_table
from benchmark.datasets.importing.problems import Findings
from benchmark.errors import UserError
from delta_core.data.classes import Classes, class_order, folded
from delta_core.data.columns import NO, YES
from delta_core.data.label_text import MISSING, Indices, read_labels
from delta_core.data.votes import Answers, commonest, majority

UNKNOWN = -1  # This stands for a true label that is not known.
UNNAMED_ANNOTATOR = "(unnamed)"


class Entry(NamedTuple):
    file: str
    row: int
    given: tuple[int, ...]  # It is empty for a missing label.
    true: int
    split: str
    annotator: str
    votes: Answers | None = None
    group: str = ""
    verified: bool = False
    earlier: tuple[int, ...] | None = None  # A decision has replaced this label.
    in_bulk: bool = False
    is_missing: bool = False


def read_entries(
    listing: Listing, table: Path | None, options: TableOptions, findings: Findings
) -> tuple[list[Entry], tuple[str, ...]]:
    """Return an entry for each image, and the classes. The table's order changes nothing."""
    if table:
        rows = read_table(table, options, findings, listing)
    else:
        rows = rows_of_folder(listing, options, findings)
    if any(row.annotator for row in rows):
        rows = _with_one_name_each(rows)
    has_table = bool(table) or any(row.number for row in rows)
    labels, listed = [x for row in rows for x in (row.label, row.true_label)], options.class_names
    try:
        if has_table:
            names, indices = read_labels(labels, options, findings)
        else:  # A folder's name is one class, whatever it looks like.
            found = sorted(set(labels) - {""}, key=class_order) if listed is None else listed
            classes = Classes(found, True, several=False, setting=findings.setting("class_names"))
            names, indices = classes.names, cache(classes.indices)
    except ValueError as error:
        raise UserError(str(error)) from error

    for one, other in listing.clashes({row.file for row in rows}):
        findings.problem(f"{one} and {other} would be the same file. Keep their folders apart")
    read = (_entry(row, listing, indices, findings) for row in rows)
    entries = _one_for_each_file(filter(None, read), findings)
    if has_table:
        unnamed = [file for file in listing.images if file not in entries]
        findings.note("left out, as no row names them", unnamed)
    ordered = sorted(entries.values(), key=lambda entry: (folded(entry.file), entry.file))
    return ordered, names


def _one_for_each_file(read: Iterable[Entry], findings: Findings) -> dict[str, Entry]:
    """Several rows about one image must be votes, or else agree."""
    entries: dict[str, Entry] = {}
    votes: dict[str, dict[str, Entry]] = defaultdict(dict)
    repeated = []
    for entry in read:
        file, who = entry.file, entry.annotator
        first = entries.setdefault(file, entry)
        if entry.verified or (entry.group and not first.group):
            known = entries[file].verified or entry.verified
            entries[file] = first._replace(verified=known, group=first.group or entry.group)
        earlier = votes[file].setdefault(who, entry) if who else first
        if first.split != entry.split:
            what = f"is in {entry.split} here and in {first.split} in row {first.row}"
            findings.problem(f"{file} {what}", entry.row)
        elif (earlier.given, first.true) != (entry.given, entry.true):
            hint = "" if who else " (votes need a column `annotator`)"
            findings.problem(f"{file} has another label in row {first.row}{hint}", entry.row)
        elif earlier is not entry:
            repeated.append(f"row {entry.row}")
    findings.note("counted once, as they repeat an earlier row", repeated)
    answers = {file: {who: x.given for who, x in each.items()} for file, each in votes.items()}
    for file, each in answers.items():
        sure = {who: x.given for who, x in votes[file].items() if x.verified}
        entries[file] = entries[file]._replace(given=majority(file, sure or each), votes=each)
    several = {file: each for file, each in answers.items() if len(each) > 1}
    voters = list(dict.fromkeys(who for each in several.values() for who in each))
    findings.note("the given label is the majority of these annotators' votes", voters)
    tied = [file for file, each in several.items() if commonest(each)[1:]]
    findings.note("votes with no majority, whose given label is drawn by lot", tied)
    return entries


def _with_one_name_each(rows: list[Row]) -> list[Row]:
    """Ann and ann are one annotator, and a label that has none is a vote too."""
    names = {row.annotator for row in rows}
    first = {folded(name): name for name in sorted(names, reverse=True)}
    spelt = {name: first[folded(name)] or UNNAMED_ANNOTATOR for name in names}
    return [x._replace(annotator=spelt[x.annotator]) if x.annotator or x.label else x for x in rows]


def _entry(row: Row, listing: Listing, indices: Indices, findings: Findings) -> Entry | None:
    """A row with a wrong label still gives an entry, so that its image is checked too."""
    wrong, labels = [], []
    for text in (row.label, row.true_label):
        try:
            labels.append(indices(text))
        except ValueError as error:
            wrong.append(str(error))
            labels.append(())
    given, true = labels
    if true[1:]:
        wrong.append(f"true_label {row.true_label!r} names more than one class")
    if (split := SPLITS.get(folded(row.split))) is None:
        wrong.append(f"split {row.split!r} is not train, test or val")
    files = listing.find(row.file) if row.number else [row.file]
    if files[1:]:  # A phone's file may lie beside its JPEG copy.
        files = [x for x in files if suffix(x) not in PHONES_SUFFIXES] or files
    if row.verified.casefold() not in YES | NO:
        wrong.append(f"verified {row.verified!r} is not true or false")
    if files[1:]:
        wrong.append(f"{row.file} may be {' or '.join(files[:3])}. Write its whole path")
    for text in dict.fromkeys(wrong):
        findings.problem(text if row.number else f"{row.file}: {text}", row.number)
    if files[1:]:
        return None
    file, known = files[0] if files else row.file, true[0] if true else UNKNOWN
    entry = Entry(file, row.number, given, known, split or "train", row.annotator)
    group = "" if row.group in MISSING else row.group
    verified = row.verified.casefold() in YES
    return entry._replace(group=group, verified=verified, is_missing=not files)


def with_val_placed(entries: list[Entry], findings: Findings) -> list[Entry]:
    """A test split with no labels does not take the place of a labelled val split."""
    if any(x.split == "test" and (x.given or x.true != UNKNOWN) for x in entries):
        findings.note(
            "left out, as their split is val", [x.file for x in entries if x.split == "val"]
        )
        return [entry for entry in entries if entry.split != "val"]
    return [x._replace(split="test") if x.split == "val" else x for x in entries]
