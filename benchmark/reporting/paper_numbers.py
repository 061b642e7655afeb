"""The paper's own numbers. They are only ever shown as quoted, and never enter a mean or a bold."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources

from benchmark.reporting.results import Run


@dataclass(frozen=True)
class Quote:
    value: str  # It is text, so that it keeps the digits that the paper prints.
    std: str


@cache
def _numbers(table: int) -> dict[tuple[str, str, str], dict[str, Quote]]:
    """Index a table by (dataset, annotation, method) and then by metric, in the paper's order."""
    text = resources.files(__package__).joinpath("paper_tables.csv").read_text(encoding="utf-8")
    numbers: dict[tuple[str, str, str], dict[str, Quote]] = {}
    for line in csv.DictReader(text.splitlines()):
        if line["table"] == str(table):
            of_cell = numbers.setdefault((line["dataset"], line["annotation"], line["method"]), {})
            of_cell[line["metric"]] = Quote(line["value"], line["std"])
    return numbers


def quotes(table: int | None, run: Run) -> Mapping[str, Quote]:
    """Return the run's quotes by metric. With a changed method or annotation it has none.

    Features have no Inception score, so none is quoted beside them.
    """
    if table is None or run.is_variant:
        return {}
    cell = run.name("dataset"), run.name("annotation"), run.name("method")
    found = _numbers(table).get(cell, {})
    return {name: x for name, x in found.items() if name != "is" or not run.scored_in_space}


def in_paper(table: int, method: str) -> bool:
    return any(key[2] == method for key in _numbers(table))


def place_in_paper(table: int, method: str) -> int:
    """Return its column. Table 3 ends with the methods of Table 1, and any others come after."""
    names = list(dict.fromkeys(key[2] for key in _numbers(table)))
    if table == 3:
        names.sort(key=lambda name: in_paper(1, name))
    return names.index(method) if method in names else len(names)
