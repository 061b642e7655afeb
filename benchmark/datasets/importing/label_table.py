"""Finding the header of a label table, and reading its rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.images import SUFFIXES, Listing, suffix
from benchmark.datasets.importing.problems import MOST_IMAGES, MOST_ROWS, Findings
from benchmark.datasets.importing.row_facts import EXCLUDED, UNREADABLE
from benchmark.datasets.importing.table_formats import MOST_TITLE_ROWS, UNCALCULATED, records_of
from benchmark.errors import UserError
from benchmark.support.files import csv_untext
from delta_core.data.columns import (
    BITS,
    HEADINGS,
    NO,
    YES,
    Record,
    Spellings,
    find_columns,
    heading_key,
    other_labels,
)
from delta_core.data.label_text import LabelOptions

IS_VALID = "isvalid"  # fast.ai writes the split so.
# NumPy wraps a long list over several lines.
A_LIST = re.compile(r"(array\()?\[[^\[\]]*\][^\[\]]*")
# A row may be a header that names a column of files, the start of a list, or a whole header.
NAMES_FILES, NAMES_AN_IMAGE, NAMES_BOTH = 1, 2, 3

Numbered = list[tuple[int, Record]]


@dataclass(frozen=True, kw_only=True)
class TableOptions(LabelOptions):
    """With these a user also overrules the guesses about a table's columns and encoding."""

    file_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    encoding: str | None = None


class Row(NamedTuple):
    number: int  # Rows count from 1, as in a spreadsheet. Without a table it is 0.
    file: str
    label: str
    split: str = ""
    true_label: str = ""
    annotator: str = ""  # It is set if the row is one of several people's votes.
    group: str = ""
    verified: str = ""


def read_table(path: Path, options: TableOptions, findings: Findings, files: Listing) -> list[Row]:
    try:
        header, body, columns = _laid_out(path, options, findings, files)
        if {"inferred", "action", "reason"} <= set(header):
            body = _usable(body, header, columns, findings)
        if "assignmentstatus" in (keys := list(map(heading_key, header))):
            status = keys.index("assignmentstatus")  # This is in Mechanical Turk's batches.
            rejected = [f"row {number}" for number, x in body if x[status] == "Rejected"]
            findings.note("left out, as the work was rejected", rejected)
            body = [(number, x) for number, x in body if x[status] != "Rejected"]
        others = [x for x, name in enumerate(header) if name and x not in columns.values()]
        used = [*columns.values(), *(() if "label" in columns else others)]
        if stale := [(n, x) for n, cells in body for x in used if cells[x] == UNCALCULATED]:
            raise ValueError(
                f"row {stale[0][0]} of `{header[stale[0][1]]}` is a formula that was never "
                "calculated. Open the workbook in a spreadsheet program, and save it again."
            )
        about = header, [cells for _, cells in body], others, options.class_names, findings
        votes, one_hot = ([], []) if "label" in columns else other_labels(*about)
    except ValueError as error:
        raise UserError(f"in {path}, {error}") from error
    if "label" not in columns and not (votes or one_hot):
        raise _no_header(path, header)
    if "split" not in columns and IS_VALID in keys:
        valid = keys.index(IS_VALID)
        # If it is mostly true, it says which rows are sound.
        if 2 * sum(cells[valid].casefold() in YES for _, cells in body) <= len(body):
            findings.note("read as the split, with true for val", [header[valid]])
            columns[IS_VALID] = valid
    read = {*columns.values(), *votes, *one_hot}
    findings.note("columns that are not read", [header[x] for x in others if x not in read])
    return list(_rows(header, body, columns, votes, one_hot, findings))


def _laid_out(
    path: Path, options: TableOptions, findings: Findings, files: Listing
) -> tuple[Record, Numbered, dict[str, int]]:
    """Return the header, the rows below it, and the column of each role that has one."""
    named = {role: getattr(options, f"{role}_column") for role in ("file", "label", "group")}
    spellings = HEADINGS | {role: [[heading_key(x)]] for role, x in named.items() if x}
    score = partial(_score, spellings=spellings, files=files)
    records = enumerate(records_of(path, score, findings, options.encoding), start=1)
    early = [(number, cells) for number, cells in islice(records, MOST_TITLE_ROWS) if any(cells)]
    at, header = max(early, key=lambda row: _score(row[1], spellings), default=(0, []))
    if early and score(early[0][1]) == NAMES_AN_IMAGE > _score(header, spellings):
        # A list has no header, so its columns are called 1, 2 and so on.
        at, header = 0, [str(n + 1) for n in range(max(len(cells) for _, cells in early))]
        claims = [(suffix(cell) in SUFFIXES, bool(files.find(cell))) for cell in early[0][1]]
        file = claims.index(max(claims)) + 1
        usual = {"file": str(file), "label": str(file + 1 if file < len(header) else file - 1)}
        spellings = {role: [[x]] for role in named if (x := named[role] or usual.get(role))}
    elif not _score(header, spellings):
        raise _no_header(path, early[0][1] if early else [])
    early = [(number, cells) for number, cells in early if number > at]
    if early and all(len(x) == len(header) + 1 and x[0].isdigit() and x[-1] for _, x in early):
        header = ["", *header]  # R's write.table gives its rows' names no heading.
    if {"split", "group", "verified"} <= set(header) and not options.group_column:
        spellings["group"] = [["group"]]  # Our tables have these. Elsewhere it may mean anything.
    columns = find_columns(header, spellings, findings)
    if lacking := [name for role, name in named.items() if name and role not in columns]:
        raise UserError(f"{path} has no column {lacking[0]}, only {', '.join(header)}")
    body, images = [], set()
    for number, cells in chain(early, records):
        if any(cells) and cells != header:
            body.append((number, cells := cells + [""] * (len(header) - len(cells))))
            images.add(cells[columns["file"]])
        if len(images) > MOST_IMAGES or number > MOST_ROWS:
            raise UserError(
                f"{path} is past the limit of {MOST_IMAGES:,} images or {MOST_ROWS:,} rows"
            )
    return header, body, columns


def _rows(
    header: Record,
    body: Numbered,
    columns: dict[str, int],
    votes: list[int],
    one_hot: list[int],
    findings: Findings,
) -> Iterable[Row]:
    last_named = max(index for index, name in enumerate(header) if name)
    for number, cells in body:
        read = {name: csv_untext(cells[index]) for name, index in columns.items()}
        if "label" not in read:
            read["label"] = "|".join(header[x] for x in one_hot if cells[x].casefold() in YES)
        if (valid := read.pop(IS_VALID, None)) is not None:
            read["split"] = (
                "val" if valid.casefold() in YES else "" if valid.casefold() in NO else valid
            )
        row = Row(number, **read)
        if any(cells[last_named + 1 :]):
            what = "more cells than headings. Write a|b, and quote a name that holds the delimiter"
            findings.problem(what, number)
        elif odd := [x for x in one_hot if cells[x].casefold() not in BITS]:
            findings.problem(f"{header[odd[0]]} is {cells[odd[0]]!r}, and not 0 or 1", number)
        elif not "".join(row[1:]).isprintable() and any(map(_runs_over_lines, row[1:])):
            findings.problem("a cell runs over several lines. Is a quote left open?", number)
        elif not row.file:
            findings.problem("no file is named", number)
        else:
            voted = [row._replace(label=cells[x], annotator=header[x]) for x in votes if cells[x]]
            yield from voted or [row]


def _usable(
    body: Numbered, header: Record, columns: dict[str, int], findings: Findings
) -> Numbered:
    """The table of `relabel` also lists the images that it has left out."""
    if "label" in columns and header[columns["label"]] == "given":
        findings.notes.append("the column `given` is read. For the fixes, use `delta-bench apply`.")
    reason, reasons = header.index("reason"), (UNREADABLE, EXCLUDED)
    unusable = [cells[columns["file"]] for _, cells in body if cells[reason] in reasons]
    findings.note("left out, as they were unreadable or excluded", unusable)
    return [(number, cells) for number, cells in body if cells[reason] not in reasons]


def _runs_over_lines(cell: str) -> bool:
    return ("\n" in cell or "\r" in cell) and not A_LIST.fullmatch(cell)


def _score(cells: Record, spellings: Spellings, files: Listing | None = None) -> int:
    """Rate a row's claim to be the first of a table. Given the `files`, that may be a list."""
    keys = set(map(heading_key, cells))
    has_file, has_label = (any(map(keys.intersection, spellings[x])) for x in ("file", "label"))
    if len(cells) < 2 or (has_file and has_label):
        return NAMES_BOTH * (len(cells) > 1)
    if files and any(suffix(cell) in SUFFIXES or files.find(cell) for cell in cells):
        return NAMES_AN_IMAGE
    return NAMES_FILES * has_file


def _no_header(path: Path, cells: Record) -> UserError:
    return UserError(
        f"{path} has no header row with a column of files and one of labels. It has "
        f"{', '.join(cells)[:200]!r}.\nCall them `file` and `label`, or name them: "
        "dataset.file_column=NAME dataset.label_column=NAME\n"
        "If each person's labels have a column, call each annotator_NAME."
    )
