"""The names of classes, which are compared and ordered as people would do it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from decimal import Decimal

from delta_core.data.remarks import Remarks

MOST_CLASSES = 1_000
LIKE_MISSING = {"na", "nan", "null", "none", "?", "-", "-1", "unknown"}


def tidied(text: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets hide spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def folded(text: str) -> str:
    return tidied(text).casefold()


def as_number(text: str) -> int | None:
    """pandas writes 3 as 3.0 once a column has a blank, and NumPy writes it as 3.000e+00."""
    if not re.fullmatch(r"[+-]?[0-9]{1,18}(\.[0-9]{0,20})?([eE]\+0?[0-9])?", text):
        return None
    return int(value) if (value := Decimal(text)) == int(value) else None


def class_order(name: str) -> tuple[bool, int, str, str]:
    """Sort numbers by their value, and then names by the alphabet."""
    number = as_number(name)
    return number is None, number or 0, name.casefold(), name


def split(text: str, mark: str = "|") -> list[str]:
    return [part for part in map(tidied, text.split(mark)) if part]


class Classes:
    """Finds the classes that a label names, in any letter case.

    If the user has `listed` the names, a number that is none of them is an index from 0. A label
    may name `several` classes, as a|b. Errors call the list by the name of its `setting`.
    """

    def __init__(
        self,
        names: Sequence[object],
        listed: bool,
        several: bool = True,
        setting: str = "class_names",
    ) -> None:
        if len(names) > MOST_CLASSES:
            raise ValueError(
                f"there are {len(names):,} classes, and the limit is {MOST_CLASSES:,}. The first "
                f"are {', '.join(map(str, names[:3]))}: are these the labels that you meant?"
            )
        self.names = tuple(tidied(str(name)) for name in names)
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"{setting} has {twice[0]} twice")
        # Among classes called 1, 2 and 3, a 0 is a mistake and no index.
        self.indexable = listed and all(as_number(x) in (None, i) for i, x in enumerate(self.names))
        self._several, self._setting = several, setting
        self._by_key: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            self._by_key[class_key(name)].append(index)

    def indices(self, label: str) -> tuple[int, ...]:
        """A blank label has none. A ValueError says what is wrong with a label."""
        whole = not self._several or tidied(label) in self.names
        parts = [tidied(label)] if whole and label else split(label)
        return tuple(sorted(set(map(self.index, parts))))

    def index(self, part: str) -> int:
        found = self._by_key.get(class_key(part), [])
        found = [index for index in found if self.names[index] == part] or found
        if found[1:]:
            raise ValueError(f"{part!r} may be {' or '.join(self.names[i] for i in found)}")
        if found:
            return found[0]
        if self.indexable and (number := as_number(part)) is not None:
            if not 0 <= number < len(self.names):
                raise ValueError(f"index {part} is outside 0..{len(self.names) - 1}")
            return number
        if _is_a_list(part, self._by_key):
            raise ValueError(f"{part!r} looks like several classes. Write them as a|b")
        raise ValueError(f"{part!r} is not in {self._setting}")


def names_in(labels: Iterable[str], remarks: Remarks) -> list[str]:
    """Return the classes that occur, in order. Each is called as it is most often spelt."""
    parts = [(x, count) for label, count in Counter(labels).items() for x in split(label)]
    all_whole = all(as_number(part) is not None for part, _ in parts)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for part, count in parts:
        # Among whole numbers, 2.0 is only pandas' way to write 2.
        key = class_key(part)
        spellings[key][key if all_whole and not part.isdigit() else part] += count
    names = [min(x, key=lambda name: (-x[name], name)) for x in spellings.values()]

    listing, missing, separator = map(
        remarks.setting, ("class_names", "missing_labels", "separator")
    )
    merged = [" = ".join(sorted(x)) for x in spellings.values() if len(x) > 1]
    remarks.note(f"read as one class, since {listing} does not part them", merged)
    suspect = [name for name in names if folded(name) in LIKE_MISSING]
    remarks.note(f"read as classes, since {missing} does not list them", suspect)
    joined = [x for x in names if _is_a_list(x, spellings, r"[ /+&]+")]
    remarks.note(f"read as classes of their own, unless {separator} parts them", joined)
    numbers = [name for name in names if as_number(name) is not None]
    if set(numbers) - {"-1"} and all(re.fullmatch(r"-?\d+(\.\d+)?", x) for x in names):
        return sorted(names, key=Decimal)
    if not all_whole:
        remarks.note(f"read as names; with {listing}, they are indices", numbers)
    return sorted(names, key=class_order)


def class_key(name: str) -> str:
    number = as_number(name)
    return name.casefold() if number is None else str(number)


def _is_a_list(name: str, known: Container[str], between: str = "[,;]") -> bool:
    """`cat, dog` and `['cat', 'dog']` are lists if those are classes. `tench, Tinca` is a name."""
    parts = [part.strip(" '\"") for part in re.split(between, name.strip("[](){}"))]
    return parts != [name] and all(class_key(part) in known for part in parts)
