"""A reader for each format of label table. Each gives rows of text, the headings among them."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import chardet

from benchmark.datasets.importing.problems import MOST_ROWS, MOST_TABLE_BYTES, Findings
from benchmark.errors import UserError
from benchmark.support.terminal import size_text
from delta_core.data.columns import Record

ENCODINGS: tuple[str, ...] = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
ENCODINGS += ("cp1252", "cp1251", "gb18030", "cp932")
MOST_TITLE_ROWS = 50
MOST_UNPACKED_BYTES = 4 * MOST_TABLE_BYTES  # A workbook's XML is far longer than its text.

UNCALCULATED = "=(a formula)"  # This stands for a formula whose value was never stored.

HeaderScore = Callable[[Record], int]
Key = TypeVar("Key")


def records_of(
    path: Path, score: HeaderScore, findings: Findings, encoding: str | None = None
) -> Iterable[Record]:
    """Of several delimiters or sheets, read the first that has a header with the best `score`."""
    if not path.is_file():
        raise UserError(f"dataset.labels={path} is not a file")
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise UserError(f"{path} is larger than the limit of {size_text(MOST_TABLE_BYTES)}")
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _of_workbook(path, score, findings)
    if content.startswith(b"PAR1"):
        return _as_records(read_parquet(path, MOST_TABLE_BYTES).to_pylist())
    text = _text(content, path, encoding)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _as_records(_rows_of(_objects(text, path)))
    starts = {x: list(islice(_of_csv(text[:100_000], x, path), MOST_TITLE_ROWS)) for x in ",;\t "}
    return _of_csv(text, _with_header(starts, score), path)


def _with_header(starts: Mapping[Key, Sequence[Record]], score: HeaderScore) -> Key:
    return max(starts, key=lambda key: sorted(map(score, starts[key]), reverse=True))


def _as_text(value: Any) -> str:
    """Write a value as a CSV file would hold it."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value).strip()


def _as_records(objects: Iterable[Mapping[str, Any]]) -> list[Record]:
    rows = list(objects)
    header = list(dict.fromkeys(key for row in rows for key in row))
    return [header, *([_as_text(row.get(key)) for key in header] for row in rows)]


def _text(content: bytes, path: Path, encoding: str | None) -> str:
    if not encoding:
        sample = _telling(content)
        # A Cyrillic word is a run of high bytes, and a lone one is a Western letter or sign.
        tried = [x for x in ENCODINGS if x != "cp1251" or re.search(rb"[\x80-\xff]{2}", sample)]
        found = chardet.detect(sample, include_encodings=tried, compat_names=False)
        encoding = found["encoding"] or "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff").rstrip("\x1a\0")
    except LookupError as error:
        raise UserError(f"dataset.encoding={encoding} is not known. Try cp1252.") from error
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding} text. Save it as UTF-8, or write dataset.encoding=NAME."
        ) from error


def _telling(content: bytes) -> bytes:
    """A few class names are lost among the file names, so chardet is shown the non-ASCII cells."""
    if b"\0" in content[:200] or content.isascii():  # UTF-16 cannot be cut at bytes.
        return content[:10_000]
    cells = dict.fromkeys(re.split(rb"[,;\t\r\n]", content))
    return b" ".join(cell for cell in cells if not cell.isascii())


def _of_csv(text: str, delimiter: str, path: Path) -> Iterator[Record]:
    stream, number = io.StringIO(text.replace("\r\r\n", "\n"), newline=""), 0
    if delimiter == " ":  # A path may hold spaces, and so may a class, so the suffix parts them.
        for line in map(str.strip, stream):
            found = re.fullmatch(r"(.+?\.[A-Za-z]{3,4})(?:\s+(.*))?", line)
            yield list(found.groups("")) if found else line.rsplit(None, 1)
        return
    try:
        for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True):
            number += 1
            yield [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: {error}. Is a quote left open?") from error


def _of_workbook(path: Path, score: HeaderScore, findings: Findings) -> Iterator[Record]:
    """This calls openpyxl itself, since pandas would turn a cell's error into a blank."""
    import openpyxl

    def rows(title: str) -> Iterator[Record]:
        sheets = [book[title] for book in books]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs write wrong ones.
        for stored, typed in zip(*sheets, strict=True):
            yield list(map(text, stored, typed))

    def text(stored: Any, typed: Any) -> str:
        """A program that cannot calculate stores nothing, or a 0 and a request to calculate."""
        is_blank = stored.value is None and stored.data_type != "str"
        lacks_value = typed.data_type == "f" and (is_blank or (is_stale and stored.value == 0))
        return UNCALCULATED if lacks_value else _as_text(stored.value)

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise UserError(
                    f"{path} unpacks to over the limit of {size_text(MOST_UNPACKED_BYTES)}"
                )
            is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        content = path.read_bytes()  # Given a name, openpyxl would judge by its suffix.
        books = [
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values)
            for values in (True, False)
        ]
        starts = {
            x.title: list(islice(rows(x.title), MOST_TITLE_ROWS)) for x in books[0].worksheets
        }
        read = _with_header(starts, score)
        others = [title for title in starts if title != read and any(map(any, starts[title]))]
        findings.note(f"only the sheet {read} is read, and not", others)
        yield from rows(read)
    except UserError:
        raise
    except Exception as error:  # Each of its parsers raises another kind.
        raise UserError(f"{path} is not a whole xlsx workbook. Save the table as CSV.") from error


def read_parquet(path: Path, most_bytes: int) -> Any:
    """Return an Arrow table. The file states its size, so one past a limit is never read."""
    import pyarrow
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(path)
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        if about.num_rows > MOST_ROWS or size > most_bytes:
            raise UserError(
                f"{path} is past the limit of {MOST_ROWS:,} rows or {size_text(most_bytes)}"
            )
        return parquet.ParquetFile(path).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error})") from error


def _objects(text: str, path: Path) -> list[dict[str, Any]]:
    """Read JSON, or JSON Lines. Fractions stay as they are written."""
    is_list, objects = text.lstrip().startswith("["), []
    is_lines = not is_list and text.lstrip().partition("\n")[0].rstrip().endswith("}")
    for number, part in enumerate(text.split("\n") if is_lines else [text]):
        try:
            objects += [json.loads(part, parse_float=str)] if part.strip() else []
        except (ValueError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1)
            raise UserError(f"{path}, line {line}: this is not valid JSON") from error
    if is_list:
        objects = objects[0]
    elif len(objects) == 1 and list(objects[0]) == ["labels"]:  # This is EDM's dataset.json.
        pairs = objects[0]["labels"] if isinstance(objects[0]["labels"], list) else []
        objects = [
            {"file": x[0], "label": x[-1]} if isinstance(x, list) and x[1:] else x for x in pairs
        ]
    if not all(isinstance(one, dict) for one in objects):
        raise UserError(f"{path} must hold an object for each image")
    return objects


def _rows_of(objects: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Label Studio's export gives a row for each annotation, and a column for each question."""
    if not all(isinstance(x.get("data"), dict) and "annotations" in x for x in objects):
        return objects
    votes = []
    for task in objects:
        file = task["data"].get("image") or next(iter(task["data"].values()), None)
        done = [x for x in task["annotations"] or () if not x.get("was_cancelled")]
        for one in done or [{}]:
            chosen = ((x, _chosen(x.get("value", {}))) for x in one.get("result") or ())
            answers = {x.get("from_name", "label"): own for x, own in chosen if own is not None}
            votes.append(({"file": file, "annotator": one.get("completed_by")}, answers))
    if len({question for _, answers in votes for question in answers}) > 1:
        return [row | answers for row, answers in votes]
    return [row | {"label": next(iter(answers.values()), None)} for row, answers in votes]


def _chosen(value: dict[str, Any]) -> Any:
    """In a taxonomy, each choice is a path that ends in its class."""
    if "taxonomy" in value:
        return [name for path in value["taxonomy"] for name in path[-1:]]
    return value.get("choices")
