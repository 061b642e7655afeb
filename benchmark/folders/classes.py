"""The classes that a table's labels name, and each label as their indices."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence

from benchmark.errors import UserError
from benchmark.folders.findings import Findings
from benchmark.folders.limits import MOST_CLASSES
from benchmark.folders.spelling import as_number, class_order, folded, tidied

LIKE_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "-1", "unknown", "unlabeled"}
LIKE_MISSING |= {"unlabelled"}
NAME_THEM = "list the classes in order: dataset.class_names=[a,b,c]"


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
