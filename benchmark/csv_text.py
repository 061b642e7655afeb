"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_of(columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> str:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns, lineterminator="\n")
    writer.writeheader()
    for line in lines:
        writer.writerow({key: csv_text(x) if isinstance(x, str) else x for key, x in line.items()})
    return buffer.getvalue()


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def csv_untext(cell: str) -> str:
    """Undoes `csv_text`, so that a table of ours can be read again."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
