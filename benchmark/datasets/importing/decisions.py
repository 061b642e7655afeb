"""Reading decisions.csv, in which the review page records what a person has decided."""

import glob
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.problems import Findings
from benchmark.datasets.importing.table_formats import records_of
from benchmark.errors import UserError
from benchmark.support.files import csv_untext
from delta_core.data.classes import folded
from delta_core.data.columns import YES

log = logging.getLogger(__name__)

CHOICES = ("accept", "reject", "change", "exclude")


class Decision(NamedTuple):
    """`label` is the index of the class that was chosen. With None, the image's label stays."""

    label: int | None
    excludes: bool
    in_bulk: bool


def read_decisions(
    path: Path, files: Collection[str], class_names: Sequence[str]
) -> dict[str, Decision]:
    """Return each file's last decision. One about another dataset is a problem."""
    findings, decisions = Findings(str(path)), {}
    indices = {folded(name): index for index, name in enumerate(class_names)}
    indices |= {name: index for index, name in enumerate(class_names)}
    for number, row in rows_with(path, ["file", "decision"]):
        file, choice, name = row["file"], row["decision"].casefold(), row.get("label", "")
        label = indices.get(name, indices.get(folded(name)))
        if not choice or (choice == "exclude" and file not in files):  # It may be gone already.
            continue
        if file not in files:
            findings.problem(f"{file} is not one of these images", number)
        elif choice not in CHOICES:
            findings.problem(f"the decision {choice!r} is not one of {', '.join(CHOICES)}", number)
        elif choice in ("accept", "change") and label is None:
            findings.problem(f"to {choice}, `label` must name a class, not {name!r}", number)
        else:
            chosen = label if choice in ("accept", "change") else None
            in_bulk = row.get("in_bulk", "").casefold() in YES
            decisions[file] = Decision(chosen, choice == "exclude", in_bulk)
    findings.stop_if_any()
    # A browser gives a second download another name, such as decisions (1).csv.
    for other in path.parent.glob(f"{glob.escape(path.stem)}*([0-9]*){path.suffix}"):
        if other.stat().st_mtime > path.stat().st_mtime:
            log.warning("%s is newer than %s. Name that one, if it is your latest.", other, path)
    return decisions


def rows_with(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a table of ours, which a spreadsheet may have saved again. Rows count from 1."""

    def score(cells: Sequence[str]) -> int:
        return len(set(columns).intersection(map(str.casefold, cells)))

    if not path.is_file():
        raise UserError(f"{path} is not a file")
    records = iter(records_of(path, score, Findings(str(path))))
    if score(header := [name.casefold() for name in next(records, [])]) < len(columns):
        raise UserError(f"{path} must have the columns {', '.join(columns)} in its first row")
    for number, cells in enumerate(records, start=2):
        if any(cells):
            read = dict(zip(header, map(csv_untext, cells), strict=False))
            yield number, dict.fromkeys(header, "") | read
