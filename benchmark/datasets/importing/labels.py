"""Each image's classes and split, from a table's rows or from the sub-folder that it lies in."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.label_table import (
    Row,
    as_number,
    class_order,
    folded,
    read_table,
    tidied,
)
from benchmark.datasets.importing.problems import MOST_CLASSES, Findings, printable
from benchmark.errors import UserError

LIKE_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "-1", "unknown", "unlabeled"}
LIKE_MISSING |= {"unlabelled"}
NAME_THEM = "list the classes in order: dataset.class_names=[a,b,c]"

SPLITS = {
    **dict.fromkeys(["", "train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
}
UNKNOWN = -1  # a true label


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
        self._strays: dict[str, str] = {}  # what is wrong with each, by its key
        self._read: dict[str, tuple[int, ...]] = {}

    @classmethod
    def named_in(cls, labels: Iterable[str], findings: Findings) -> "Classes":
        """Each is called as it is most often spelt."""
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for label, count in Counter(labels).items():
            for part in _parts(label):
                spellings[_key(part)][_key(part) if as_number(part) is not None else part] += count
        names = [min(x, key=lambda name: (-x[name], name)) for x in spellings.values()]
        merged = [" = ".join(sorted(x)) for x in spellings.values() if len(x) > 1]
        findings.note("read as one class, since dataset.class_names does not part them", merged)
        suspect = [name for name in names if folded(name) in LIKE_MISSING]
        findings.note("read as classes; a label that is missing must be blank", suspect)
        names = sorted((x for x in names if not _is_a_list(x, spellings)), key=class_order)
        joined = [x for x in names if _is_a_list(x, spellings, r"[ /+&]+")]
        findings.note("read as classes of their own; several are written a|b", joined)
        strays = _strays({_key(x): spellings[_key(x)].total() for x in names})
        classes = cls([x for x in names if _key(x) not in strays], listed=False)
        classes._strays = strays
        return classes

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
        if why := self._strays.get(_key(part)):
            raise ValueError(f"{part} {why}. If that is meant, {NAME_THEM}")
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


def _strays(counts: dict[str, int]) -> dict[str, str]:
    """Where numbers and names meet, nothing says which is which. The rarer kind is blamed."""
    numbers = {key for key in counts if as_number(key) is not None}
    names = counts.keys() - numbers
    if sum(map(counts.__getitem__, numbers)) <= sum(map(counts.__getitem__, names)):
        return dict.fromkeys(numbers - {"-1"}, "is a number, and most labels are names")
    return dict.fromkeys(names, "is no whole number, as most labels are")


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
