"""Reading a label table, as people save it, and comparing names as people do."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.importing.problems import MOST_IMAGES, MOST_TABLE_BYTES, Findings
from benchmark.errors import UserError
from benchmark.files import csv_untext
from benchmark.terminal import size_text

# Without spaces or punctuation. The first of each counts before the others.
HEADINGS = {
    "file": ("file", "files", "filename", "filepath", "path", "image", "imagename", "imagepath"),
    "label": ("label", "labels", "class", "classes", "category", "givenlabel", "noisylabel"),
    "split": ("split", "set", "subset"),
    "true_label": ("truelabel", "truelabels", "trueclass", "cleanlabel", "groundtruth"),
}
MOST_TITLE_ROWS = 50


class Row(NamedTuple):
    number: int  # as a spreadsheet counts; 0 where there is no table
    file: str
    label: str
    split: str = ""
    true_label: str = ""


def read_table(path: Path, findings: Findings) -> list[Row]:
    text = _text(path)
    delimiter, header_row, header = _header(text, path)
    columns = _columns(header, header_row, path)
    unused = [name for i, name in enumerate(header) if name and i not in columns.values()]
    findings.note("columns that are not read", unused)
    last_named = max(index for index, name in enumerate(header) if name)
    rows = []
    for number, cells in _records(text, delimiter, path):
        if number <= header_row or not any(cells) or cells == header:
            continue
        cells += [""] * (len(header) - len(cells))
        row = Row(number, **{name: csv_untext(cells[index]) for name, index in columns.items()})
        if any(cells[last_named + 1 :]):
            what = f"more cells than headings. Write a|b, and quote a name that holds {delimiter!r}"
            findings.problem(what, number)
        elif any("\n" in cell or "\r" in cell for cell in row[1:]):
            findings.problem("a cell runs over several lines. Is a quote left open?", number)
        elif not row.file:
            findings.problem("no file is named", number)
        else:
            rows.append(row)
        if len(rows) + len(findings.problems) > MOST_IMAGES:
            raise UserError(f"{path} has more than the limit of {MOST_IMAGES:,} rows")
    return rows


def _text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"dataset.labels={path} is not a file")
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise UserError(f"{path} is larger than the limit of {size_text(MOST_TABLE_BYTES)}")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or an archive. Save the table as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in content[:2]:
        encodings = ["utf-16-le" if content[0] else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return content.decode(encoding).rstrip("\x1a\0")
        except UnicodeDecodeError:
            continue
    raise UserError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    stream, number = io.StringIO(text.replace("\r\r\n", "\n"), newline=""), 0
    try:
        for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True):
            yield (number := number + 1), [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: {error}. Is a quote left open?") from error


def _header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The delimiter is the one under which some early row has both headings."""
    for delimiter in ",;\t":
        for number, cells in islice(_records(text[:100_000], delimiter, path), MOST_TITLE_ROWS):
            keys = set(map(_key, cells))
            if keys & set(HEADINGS["file"]) and keys & set(HEADINGS["label"]):
                return delimiter, number, cells
    start = next((line[:80] for line in text.splitlines() if line.strip()), "")
    raise UserError(
        f"{path} has no header row with the columns `file` and `label`. It starts {start!r}.\n"
        "Add or rename them, with commas, semicolons or tabs between."
    )


def _columns(header: list[str], row: int, path: Path) -> dict[str, int]:
    keys, columns = list(map(_key, header)), {}
    for name, spellings in HEADINGS.items():
        found = [index for index, key in enumerate(keys) if key == spellings[0]]
        found = found or [index for index, key in enumerate(keys) if key in spellings]
        if found[1:]:
            rivals = " and ".join(repr(header[index]) for index in found)
            raise UserError(f"{path}, row {row}: {rivals} may each be `{name}`. Rename one.")
        if found:
            columns[name] = found[0]
    return columns


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def tidied(text: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets hide spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def folded(text: str) -> str:
    return tidied(text).casefold()


def as_number(text: str) -> int | None:
    """pandas writes 3 as 3.0 once a column has a blank, and NumPy as 3.000e+00."""
    if not re.fullmatch(r"[+-]?[0-9]{1,18}(\.[0-9]{0,20})?([eE]\+0?[0-9])?", text):
        return None
    return int(value) if (value := Decimal(text)) == int(value) else None


def class_order(name: str) -> tuple[bool, int, str, str]:
    """Numbers by their value, then names by the alphabet."""
    number = as_number(name)
    return number is None, number or 0, name.casefold(), name
