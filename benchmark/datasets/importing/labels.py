"""Each image's classes and split, from a table's rows or from the sub-folder that it lies in."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.candidate_sets import ERROR, read_cells
from benchmark.datasets.importing.folder_labels import SPLITS, rows_of_folder
from benchmark.datasets.importing.images import PHONES_SUFFIXES, Listing, suffix
from benchmark.datasets.importing.label_table import (
    Row,
    TableOptions,
    as_number,
    class_order,
    folded,
    read_table,
    tidied,
)
from benchmark.datasets.importing.problems import MOST_CLASSES, Findings
from benchmark.datasets.importing.table_formats import without_label_studio
from benchmark.datasets.importing.votes import Answers, commonest, majority
from benchmark.errors import UserError

LIKE_MISSING = {"na", "nan", "null", "none", "?", "-", "-1", "unknown"}

UNKNOWN = -1  # a true label
UNNAMED = "(unnamed)"  # an annotator


class Classes:
    """With `listed` names, a number that is none of them is an index, counted from 0."""

    def __init__(self, names: Sequence[str], listed: bool, several: bool = True) -> None:
        if len(names) > MOST_CLASSES:
            raise UserError(
                f"there are {len(names):,} classes, and the limit is {MOST_CLASSES:,}. The first "
                f"are {', '.join(names[:3])}: are these the labels that you meant?"
            )
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"dataset.class_names has {twice[0]} twice")
        self.names, self._several = tuple(names), several
        # Among classes called 1, 2 and 3, a 0 is a mistake and no index.
        self._indexable = listed and all(as_number(x) in (None, i) for i, x in enumerate(names))
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._loose[_key(name)].append(index)
        self._read: dict[str, tuple[int, ...]] = {}

    @classmethod
    def named_in(cls, labels: Iterable[str], findings: Findings) -> "Classes":
        """Each is called as it is most often spelt."""
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for label, count in Counter(labels).items():
            for part in _parts(label):
                spellings[_key(part)][part] += count
        if all(
            as_number(key) is not None for key in spellings
        ):  # 2.0 is then pandas' way to write 2
            spellings = {key: _without_fractions(key, x) for key, x in spellings.items()}
        names = [min(x, key=lambda name: (-x[name], name)) for x in spellings.values()]
        merged = [" = ".join(sorted(x)) for x in spellings.values() if len(x) > 1]
        findings.note("read as one class, since dataset.class_names does not part them", merged)
        suspect = [name for name in names if folded(name) in LIKE_MISSING]
        findings.note("read as classes, since dataset.missing_labels does not list them", suspect)
        joined = [x for x in names if _is_a_list(x, spellings, r"[ /+&]+")]
        findings.note("read as classes of their own, unless dataset.separator parts them", joined)
        numbers = [name for name in names if as_number(name) is not None]
        if set(numbers) - {"-1"} and all(re.fullmatch(r"-?\d+(\.\d+)?", x) for x in names):
            return cls(sorted(names, key=Decimal), listed=False)
        if len(numbers) < len(names):
            findings.note("read as names; with dataset.class_names, they are indices", numbers)
        return cls(sorted(names, key=class_order), listed=False)

    def indices(self, label: str) -> tuple[int, ...]:
        """Empty for a blank. A ValueError says what is wrong with it."""
        if label not in self._read:
            whole = not self._several or tidied(label) in self._exact
            parts = [tidied(label)] if whole and label else _parts(label)
            self._read[label] = tuple(sorted(set(map(self._index, parts))))
        return self._read[label]

    def _index(self, part: str) -> int:
        found = [self._exact[part]] if part in self._exact else self._loose.get(_key(part), [])
        number = as_number(part)
        if found[1:]:
            raise ValueError(f"{part!r} may be {' or '.join(self.names[i] for i in found)}")
        if found:
            return found[0]
        if number is not None and self._indexable:
            if not 0 <= number < len(self.names):
                raise ValueError(f"index {part} is outside 0..{len(self.names) - 1}")
            return number
        if _is_a_list(part, self._loose):
            raise ValueError(f"{part!r} looks like several classes. Write them as a|b")
        raise ValueError(f"{part!r} is not in dataset.class_names")


def _without_fractions(key: str, spellings: Counter[str]) -> Counter[str]:
    plain: Counter[str] = Counter()
    for text, count in spellings.items():
        plain[text if text.isdigit() else key] += count
    return plain


def _parts(label: str) -> list[str]:
    return [part for part in map(tidied, label.split("|")) if part]


def _key(name: str) -> str:
    number = as_number(name)
    return name.casefold() if number is None else str(number)


def _is_a_list(name: str, known: Container[str], between: str = "[,;]") -> bool:
    """Such as `cat, dog` or `['cat', 'dog']`, where those are classes. `tench, Tinca` is a name."""
    parts = [part.strip(" '\"") for part in re.split(between, name.strip("[](){}"))]
    return parts != [name] and all(_key(part) in known for part in parts)


class Entry(NamedTuple):
    file: str
    row: int
    given: tuple[int, ...]  # empty for a missing label
    true: int
    split: str
    votes: Answers | None = None


def read_entries(
    listing: Listing,
    table: Path | None,
    class_names: Sequence[str] | None,
    findings: Findings,
    options: TableOptions | None = None,
) -> tuple[list[Entry], tuple[str, ...]]:
    """In the order of their files, so that the table's order changes nothing."""
    options, listed = options or TableOptions(), class_names or ()
    if table:
        rows = read_table(table, findings, options)
    else:
        rows = rows_of_folder(listing, listed, findings, options)
    if any(row.annotator for row in rows):
        rows = _with_one_name_each(rows)
    if has_table := bool(table) or any(row.number for row in rows):
        rows = _in_one_spelling(rows, listed, options, findings)
    if class_names is not None:
        classes = Classes(list(map(tidied, class_names)), listed=True, several=has_table)
    elif has_table:
        classes = Classes.named_in(
            (x for row in rows for x in (row.label, row.true_label)), findings
        )
    else:
        names = sorted({row.label for row in rows} - {""}, key=class_order)
        classes = Classes(names, listed=True, several=False)

    entries: dict[str, Entry] = {}
    repeated = []
    votes: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for row in rows:
        if (entry := _entry(row, listing, classes, findings)) is None:
            continue
        is_new_vote = row.annotator and row.annotator not in votes[entry.file]
        if is_new_vote:
            votes[entry.file][row.annotator] = entry.given
        if (first := entries.setdefault(entry.file, entry)) is entry:
            continue
        if first.split != entry.split:
            what = f"is in {entry.split} here and in {first.split} in row {first.row}"
            findings.problem(f"{entry.file} {what}", entry.row)
        elif votes[entry.file].get(row.annotator) == entry.given and first.true == entry.true:
            repeated += [] if is_new_vote else [f"row {entry.row}"]
        elif row.annotator or (first.given, first.true) != (entry.given, entry.true):
            hint = "" if row.annotator else " (votes need a column `annotator`)"
            findings.problem(f"{entry.file} has another label in row {first.row}{hint}", entry.row)
        else:
            repeated.append(f"row {entry.row}")
    findings.note("counted once, as they repeat an earlier row", repeated)
    for file, each in votes.items():
        if each:
            entries[file] = entries[file]._replace(given=majority(file, each), votes=each)
    several = {file: each for file, each in votes.items() if len(each) > 1}
    voters = list(dict.fromkeys(who for each in several.values() for who in each))
    findings.note("the given label is the majority of these annotators' votes", voters)
    tied = [file for file, each in several.items() if commonest(each)[1:]]
    findings.note("votes with no majority, whose given label is drawn by lot", tied)
    if has_table:
        findings.note(
            "left out, as no row names them", [x for x in listing.images if x not in entries]
        )
    ordered = sorted(entries.values(), key=lambda entry: (folded(entry.file), entry.file))
    return _with_val_placed(ordered, findings), classes.names


def _with_one_name_each(rows: list[Row]) -> list[Row]:
    """Ann and ann are one annotator, and a label that has none is a vote too."""
    names = {row.annotator for row in rows}
    first = {folded(name): name for name in sorted(names, reverse=True)}
    spelt = {name: first[folded(name)] or UNNAMED for name in names}
    return [x._replace(annotator=spelt[x.annotator]) if x.annotator or x.label else x for x in rows]


def _in_one_spelling(
    rows: list[Row], class_names: Sequence[str], options: TableOptions, findings: Findings
) -> list[Row]:
    """Sets as a|b, and missing labels blank."""
    cells = {cell for row in rows for cell in (row.label, row.true_label)}
    errors = {cell for cell in cells if ERROR.fullmatch(cell)} - set(options.missing_labels)
    for row in rows if errors else ():
        for cell in errors & {row.label, row.true_label}:
            findings.problem(f"{cell} is a spreadsheet's error. Mend it, or blank it", row.number)
    how = class_names, options.separator, options.missing_labels
    read = dict.fromkeys(errors, "") | read_cells(cells - errors, *how, findings)
    if all(cell == text for cell, text in read.items()):
        return rows
    return [row._replace(label=read[row.label], true_label=read[row.true_label]) for row in rows]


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
    files = files or listing.find(without_label_studio(row.file))
    if files[1:]:  # a phone's file beside its JPEG copy
        files = [x for x in files if suffix(x) not in PHONES_SUFFIXES] or files
    if not files:
        wrong.append(f"{row.file} is not in {listing.root}")
    elif files[1:]:
        wrong.append(f"{row.file} may be {' or '.join(files[:3])}. Write its whole path")
    for text in dict.fromkeys(wrong):
        findings.problem(text if row.number else f"{row.file}: {text}", row.number)
    if len(files) != 1:
        return None
    return Entry(files[0], row.number, given, true[0] if true else UNKNOWN, split or "train")


def _with_val_placed(entries: list[Entry], findings: Findings) -> list[Entry]:
    """A test folder with no classes does not take the place of a labelled val folder."""
    if any(entry.split == "test" and (entry.row or entry.given) for entry in entries):
        findings.note(
            "left out, as their split is val", [x.file for x in entries if x.split == "val"]
        )
        return [entry for entry in entries if entry.split != "val"]
    return [x._replace(split="test") if x.split == "val" else x for x in entries]
