"""Reading labels as people write them, for the library and the commands alike."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from delta_core.data.classes import Classes, as_number, class_key, folded, names_in, split, tidied
from delta_core.data.remarks import Remarks

# A label is a table's cell, or the candidates of a program that has them apart already.
Label: TypeAlias = str | tuple[str, ...]
Indices: TypeAlias = Callable[[Label], tuple[int, ...]]

# pandas, R, SQL and spreadsheets write these for no label. `Na` and `none` may well be classes.
MISSING = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None", r"\N"}
MISSING |= {"character(0)", "integer(0)", "numeric(0)", "set()"}
UNLABELLED = re.compile(
    r"[_.-]*(unlabell?ed|no[ _-]?labels?|not[ _-]?labell?ed)[_-]*", re.IGNORECASE
)
ERROR = re.compile(r"#(VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)|Err:\d{3}")
# The brackets must match, since (0, 18] is an interval's name.
BRACKETS = re.compile(r"(?:array|tensor)\(\[(.*)\](?:, ?d\w+=.*)?\)|\[(.*)\]|c?\((.*)\)|\{(.*)\}")
QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
R_RANGE = re.compile(r"(\d{1,3}):(\d{1,3})")
FRACTION = re.compile(r"\d+\.\d*(e-\d+)?")
BOOLEANS = {"True": 1, "TRUE": 1, "False": 0, "FALSE": 0}
BARE_ONE_HOT = re.compile(r"[01]([ ,;|]+[01]){2,}")
SEMICOLONS = ";\uff1b\uff5c"  # Chinese and Japanese have a wide semicolon and a wide bar.
COMMAS = ",\uff0c\u3001"


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """With these a user overrules the guesses about how labels are written."""

    class_names: tuple[str, ...] | None = None
    separator: str | None = None
    missing_labels: tuple[str, ...] = ()


def read_labels(
    labels: Sequence[Label], options: LabelOptions, remarks: Remarks
) -> tuple[tuple[str, ...], Indices]:
    """Return the classes' names, and a function that gives the classes of each of these labels.

    The labels are read together, since `cat,dog` is a set only if others show those to be classes.
    The function gives no class for a missing label, and raises a ValueError for a wrong one.
    """
    listed, missing = options.class_names, options.missing_labels
    texts = {label: tidied(label) for label in set(labels) if isinstance(label, str)}
    errors = {x for x, text in texts.items() if ERROR.fullmatch(text) and text not in missing}
    sets: dict[Label, Sequence[str]] = {x: x for x in labels if isinstance(x, tuple)}
    known = {tidied(part) for parts in sets.values() for part in parts}
    sound = {text for label, text in texts.items() if label not in errors}
    read = _as_sets(sound, known, options, remarks)
    whole = {text: [text] for text in map(tidied, listed or ())}
    for label, text in texts.items():
        sets[label] = [] if label in errors else read.get(text, whole.get(text) or split(text))
    blank = _blanks({part for parts in sets.values() for part in parts}, options, remarks)
    sets = {label: [x for x in parts if x not in blank] for label, parts in sets.items()}
    repeating = sorted({"|".join(x) for x in sets.values() if len(set(x)) < len(x)})
    remarks.note("a repeat counts once. If these are votes, give each a column", repeating)
    spelt = {label: "|".join(parts) for label, parts in sets.items()}
    names = names_in(map(spelt.__getitem__, labels), remarks) if listed is None else listed
    classes = Classes(names, listed is not None, setting=remarks.setting("class_names"))

    @cache
    def indices(label: Label) -> tuple[int, ...]:
        if label in errors:
            raise ValueError(f"{label} is a spreadsheet's error. Mend it, or blank it")
        # A program's candidates are not joined, since a listed name may itself hold a bar.
        parts = sets[label] if isinstance(label, tuple) else [spelt[label]]
        return tuple(sorted({index for part in parts for index in classes.indices(part)}))

    return classes.names, indices


def _blanks(parts: set[str], options: LabelOptions, remarks: Remarks) -> set[str]:
    """Return those that stand for no label. A listed name never does."""
    listed, listing = options.class_names, remarks.setting("class_names")
    spared = set(map(folded, listed or ()))
    parts = {x for x in parts if folded(x) not in spared}
    asked = {x for x in parts if _is_asked(x, options)}
    guessed = {x for x in parts - asked if _is_missing(x)}
    remarks.note(f"read as no label, since {listing} does not list them", sorted(guessed))
    minus_one = {x for x in parts - asked if as_number(x) == -1}
    others = set(map(class_key, parts - asked - guessed - minus_one)) - {""}
    if listed is not None:
        if -1 in map(as_number, listed):
            return asked | guessed
        if minus_one and others == {"1"} and len(listed) == 2:
            remarks.problem(
                "the labels are -1 and 1. If those are the two classes, write them as 0 and 1. "
                f"Otherwise list -1 in {remarks.setting('missing_labels')}"
            )
        return asked | guessed | minus_one
    # -1 is a class in a pair such as -1 and 1, and on a scale that has other negative numbers.
    if len(others) < 2 or any(re.fullmatch(r"-[\d.]+", x) for x in others):
        return asked | guessed
    remarks.note(f"read as no label. If it is a class, list it in {listing}", sorted(minus_one))
    return asked | guessed | minus_one


def _is_asked(text: str, options: LabelOptions) -> bool:
    numbers = set(map(as_number, options.missing_labels)) - {None}  # pandas writes -1 as -1.0.
    return text in options.missing_labels or as_number(text) in numbers


def _is_missing(text: str) -> bool:
    return text in MISSING or bool(UNLABELLED.fullmatch(text))


def _as_sets(
    texts: set[str], known: set[str], options: LabelOptions, remarks: Remarks
) -> dict[str, list[str]]:
    """Take apart the texts that name several classes. A listed name is never touched."""
    listed = set(map(tidied, options.class_names or ()))
    blank = {x for x in texts if _is_asked(x, options) or _is_missing(x)}
    sets: dict[str, list[str]] = {text: [text] for text in blank}
    if (separator := options.separator) == "none":
        return sets
    rest = texts - blank - listed - {""}
    lists = _lists(rest, remarks)
    if_names = f"If they are names, write {remarks.setting('separator', 'none')}"
    remarks.note(f"read as lists. {if_names}", sorted(lists))
    rest -= lists.keys()
    if separator is not None:
        mark = " " if separator == "space" else separator
        return sets | lists | {text: split(text, mark) for text in rest}
    known = known | listed | {part for parts in lists.values() for part in parts}
    separated = _separated(rest, known, remarks)
    remarks.note(f"read as sets. {if_names}", sorted(separated))
    return sets | lists | separated


def _lists(texts: Collection[str], remarks: Remarks) -> dict[str, list[str]]:
    """Read Python's, NumPy's, R's and JSON's lists. Among plain names, `(other)` is a name."""
    found = {text: one for text in texts if (one := _list(text)) is not None}
    if all(map(BARE_ONE_HOT.fullmatch, texts)):
        found = {text: (re.findall("[01]", text), True) for text in texts}
    if not any(is_sure for _, is_sure in found.values()):
        return {}
    sets = {text: parts for text, (parts, _) in found.items()}
    rows = [list(map(_number, parts)) for parts in sets.values() if parts]
    if are_one_hot(rows):
        return {k: [str(c) for c, x in enumerate(row) if _number(x)] for k, row in sets.items()}
    if _are_probabilities(rows):
        remarks.problem(f"labels such as {min(sets)} are probabilities. Name each one's classes")
    if any(text.startswith("c(") for text in sets):  # R writes c(1, 2, 3) as 1:3.
        for span in filter(None, map(R_RANGE.fullmatch, texts)):
            first, last = sorted(map(int, span.groups()))
            sets[span[0]] = list(map(str, range(first, last + 1)))
    return sets


def are_one_hot(rows: Sequence[Sequence[object]]) -> bool:
    """Rows that are all [0, 1] do not count, since each may be a pair of candidates."""
    is_binary = all(len(row) == len(rows[0]) > 1 and all(x in (0, 1) for x in row) for row in rows)
    return is_binary and any(list(row) != [0, 1] for row in rows)


def _number(text: str) -> float | None:
    return float(text) if FRACTION.fullmatch(text) else BOOLEANS.get(text, as_number(text))


def _are_probabilities(rows: Sequence[Sequence[float | None]]) -> bool:
    sums_are_1 = all(None not in row and abs(sum(filter(None, row)) - 1) < 0.02 for row in rows)
    is_soft = any(0 < (x or 0) < 1 for row in rows for x in row)
    return sums_are_1 and is_soft and len(set(map(len, rows))) == 1


def _list(text: str) -> tuple[list[str], bool] | None:
    """Return its items, and whether it can be nothing but a list."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_float=str) if text[0] in "[{" else None
        if isinstance(value, dict) and len(value) == 1:  # Label Studio writes {"choices": [...]}.
            value = x if isinstance(x := next(iter(value.values())), list) else [x]
        if isinstance(value, list) and all(isinstance(x, str | int | None) for x in value):
            return [str(x) for x in value if x is not None], True
    if not (match := BRACKETS.fullmatch(NUMPY_SCALAR.sub(r"\1", text))):
        return None
    inner = match[match.lastindex or 0]
    words = [x for x in QUOTED.sub(" ", inner).replace(",", " ").split() if x not in MISSING]
    if (quoted := QUOTED.findall(inner)) and not words:
        return [re.sub(r"\\(.)", r"\1", single or double) for single, double in quoted], True
    if not quoted and all(_number(x) is not None for x in words):
        is_whole = all(x in BOOLEANS or as_number(x) is not None for x in words)
        return words, text[0] != "(" or ("," in inner and is_whole)
    parts = [x.strip() for x in inner.split(",") if x.strip()]
    return parts, "," in inner and text[0] != "("


def _separated(texts: Collection[str], known: set[str], remarks: Remarks) -> dict[str, list[str]]:
    """Guess which texts are sets with semicolons, commas or spaces between their classes."""
    alone = set(map(folded, known | {part for text in texts for part in split(text)}))
    sets: dict[str, list[str]] = {}
    for mark in f"{SEMICOLONS}{COMMAS} ":
        joined = {x: split(x, mark) for x in texts if mark in x and "|" not in x and x not in sets}
        if mark == " ":  # `sea lion` is a name, even beside `sea` and `lion`.
            sets |= {k: x for k, x in joined.items() if all(as_number(n) is not None for n in x)}
            continue
        if _are_sets(joined.values(), alone):
            recurring = alone | _recurring(joined.values())
            for text, parts in joined.items():
                if mark in SEMICOLONS or recurring & set(map(folded, parts)):
                    sets[text] = parts
        names = sorted(joined.keys() - sets.keys())
        how = remarks.setting("separator", mark)
        remarks.note(f"read as names. If they are sets, write {how}", names)
    return sets


def _are_sets(joined: Collection[list[str]], alone: set[str]) -> bool:
    """Take them for sets if one joins classes that stand alone, or if all parts recur and move.

    In names such as `red, car` and `red, bus`, each part keeps its place.
    """
    rows = [list(map(folded, parts)) for parts in joined]
    if any(set(row) <= alone for row in rows):
        return True
    places = defaultdict(set)
    for row in rows:
        for place, part in enumerate(row):
            places[part].add(place)
    return places.keys() <= _recurring(joined) and any(len(x) > 1 for x in places.values())


def _recurring(joined: Iterable[list[str]]) -> set[str]:
    counts = Counter(part for parts in joined for part in set(map(folded, parts)))
    return {part for part, count in counts.items() if count > 1}
