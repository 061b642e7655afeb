"""How a table writes several classes in one cell, and no class at all."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from benchmark.datasets.importing.label_table import as_number, folded, tidied
from benchmark.datasets.importing.problems import Findings

# As pandas, R, SQL and spreadsheets write them. Na and none may well be classes.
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
SEMICOLONS = ";\uff1b\uff5c"  # and the wide semicolon and bar of Chinese and Japanese
COMMAS = ",\uff0c\u3001"


def read_cells(
    cells: Iterable[str],
    class_names: Collection[str],
    separator: str | None,
    missing: Collection[str],
    findings: Findings,
) -> dict[str, str]:
    """Each distinct cell as its classes with | between. A listed name is never taken apart."""
    listed = set(map(tidied, class_names))
    texts = {cell: tidied(cell) for cell in cells}
    numbers = set(map(as_number, missing)) - {None}  # pandas writes -1 as -1.0
    asked = {x for x in texts.values() if x in missing or as_number(x) in numbers}
    blank = asked | {x for x in texts.values() if x in MISSING or UNLABELLED.fullmatch(x)}
    blank = {x for x in blank if folded(x) not in set(map(folded, listed))}
    findings.note(
        "read as no label, since dataset.class_names does not list them",
        sorted(blank - listed - asked),
    )
    rest = set(texts.values()) - blank - listed - {""}
    sets: dict[str, list[str]] = {text: [] for text in blank - listed}
    if separator != "none":
        sets |= (lists := _lists(rest, findings))
        findings.note(
            "read as lists. If they are names, write dataset.separator=none", sorted(lists)
        )
        known = listed | {x for parts in sets.values() for x in parts}
        sets |= _separated(rest - sets.keys(), known, separator, findings)
    return {cell: "|".join(sets.get(text, [text])) for cell, text in texts.items()}


def _lists(texts: Collection[str], findings: Findings) -> dict[str, list[str]]:
    """Python's, NumPy's, R's and JSON's. Among plain names, (other) or [a b] is a name."""
    found = {text: one for text in texts if (one := _list(text)) is not None}
    if all(map(BARE_ONE_HOT.fullmatch, texts)):
        found = {text: (re.findall("[01]", text), True) for text in texts}
    if not any(is_sure for _, is_sure in found.values()):
        return {}
    sets = {text: parts for text, (parts, _) in found.items()}
    rows = [list(map(_number, parts)) for parts in sets.values() if parts]
    is_binary = all(len(row) == len(rows[0]) > 1 and set(row) <= {0, 1} for row in rows)
    if is_binary and any(row != [0, 1] for row in rows):  # they are one-hot
        return {k: [str(c) for c, x in enumerate(row) if _number(x)] for k, row in sets.items()}
    if _are_probabilities(rows):
        findings.problem(f"labels such as {min(sets)} are probabilities. Name each one's classes")
    repeating = sorted(text for text, parts in sets.items() if len(set(parts)) < len(parts))
    findings.note("a repeat counts once. If these are votes, give each a column", repeating)
    if any(text.startswith("c(") for text in sets):  # R writes c(1, 2, 3) as 1:3
        for span in filter(None, map(R_RANGE.fullmatch, texts)):
            first, last = sorted(map(int, span.groups()))
            sets[span[0]] = list(map(str, range(first, last + 1)))
    return sets


def _number(text: str) -> float | None:
    return float(text) if FRACTION.fullmatch(text) else BOOLEANS.get(text, as_number(text))


def _are_probabilities(rows: Sequence[Sequence[float | None]]) -> bool:
    sums_are_1 = all(None not in row and abs(sum(filter(None, row)) - 1) < 0.02 for row in rows)
    is_soft = any(0 < (x or 0) < 1 for row in rows for x in row)
    return sums_are_1 and is_soft and len(set(map(len, rows))) == 1


def _list(text: str) -> tuple[list[str], bool] | None:
    """Its items, and whether it can be nothing but a list."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_float=str) if text[0] in "[{" else None
        if isinstance(value, dict) and len(value) == 1:  # {"choices": [...]}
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


def _separated(
    texts: Collection[str], known: set[str], separator: str | None, findings: Findings
) -> dict[str, list[str]]:
    if separator is not None:
        return {text: _split(text, " " if separator == "space" else separator) for text in texts}
    alone = set(map(folded, known | {part for text in texts for part in _split(text, "|")}))
    sets: dict[str, list[str]] = {}
    for mark in f"{SEMICOLONS}{COMMAS} ":
        joined = {x: _split(x, mark) for x in texts if mark in x and "|" not in x and x not in sets}
        if mark == " ":  # `sea lion` is a name, even beside `sea` and `lion`
            sets |= {k: x for k, x in joined.items() if all(as_number(n) is not None for n in x)}
            continue
        if _are_sets(joined.values(), alone):
            recurring = alone | _recurring(joined.values())
            for text, parts in joined.items():
                if mark in SEMICOLONS or recurring & set(map(folded, parts)):
                    sets[text] = parts
        names = sorted(joined.keys() - sets.keys())
        findings.note(f"read as names. If they are sets, write dataset.separator='{mark}'", names)
    findings.note("read as sets. If they are names, write dataset.separator=none", sorted(sets))
    return sets


def _split(text: str, mark: str) -> list[str]:
    return [part.strip() for part in text.split(mark) if part.strip()]


def _are_sets(joined: Collection[list[str]], alone: set[str]) -> bool:
    """Some cell joins classes that also stand alone, or else all parts recur and some move.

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
    seen: set[str] = set()
    again: set[str] = set()
    for parts in joined:
        again |= seen & (own := set(map(folded, parts)))
        seen |= own
    return again
