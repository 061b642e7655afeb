"""Files: atomic writes, locks that end with their process, and CSV and HTML that escape text."""

import base64
import csv
import hashlib
import json
import logging
import os
import re
import shutil
import socket
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import psutil
from filelock import FileLock, Timeout

from benchmark.errors import UserError

log = logging.getLogger(__name__)

TEMPORARY_SUFFIX = ".partial"
A_PARTIAL = re.compile(r"\..+?(?:\.([0-9a-f]{8}))?\.(\d+)\.partial")
ABANDONED_SECONDS = 24 * 3600
Record = TypeVar("Record")

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Make an OSError name `path`: a failed write names no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the folder that it would be created under."""
    return next(one for one in (path, *path.absolute().parents) if one.exists())


def last_lines(path: Path, most_bytes: int = 16_384) -> list[str]:
    """Read the end of a log, whose first line may be cut short. An unreadable log has no lines."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
            return file.read().decode(errors="replace").splitlines()
    except OSError:
        return []


def read_record(kind: type[Record], path: Path) -> Record | None:
    """Read a note that `write_json` left, or return None: it need not be there, or be whole."""
    try:
        return kind(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


@contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """Give a name under which to build a file or folder, which the caller renames once it is whole.

    The name says which process owns it, so a later one can clear what a killed one has left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent.absolute())
    partial = path.with_name(f".{path.name}.{_machine()}.{os.getpid()}{TEMPORARY_SUFFIX}")
    _remove(partial)
    try:
        yield partial
    finally:
        _remove(partial)


@cache
def _clear_abandoned(folder: Path) -> None:
    """Another machine's processes cannot be seen from here, so its files get a day."""
    for path in folder.glob(f".*{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            if not (found := A_PARTIAL.fullmatch(path.name)):
                continue
            is_old = time.time() - path.lstat().st_mtime > ABANDONED_SECONDS
            if is_old or (found[1] in (None, _machine()) and not psutil.pid_exists(int(found[2]))):
                _remove(path)


@cache
def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with partial_beside(path) as partial, errors_naming(path):
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def csv_of(columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> str:
    """Excel needs a byte order mark to read UTF-8. Plain ASCII is spared it."""
    rows: list[str] = []
    # The writer quotes only the line breaks that it would itself write, so it is given both.
    writer = csv.DictWriter(SimpleNamespace(write=rows.append), columns, lineterminator="\r\n")
    writer.writeheader()
    for line in lines:
        writer.writerow({key: csv_text(x) if isinstance(x, str) else x for key, x in line.items()})
    text = "".join(row.removesuffix("\r\n") + "\n" for row in rows)
    return text if text.isascii() else f"\ufeff{text}"


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def csv_untext(cell: str) -> str:
    """Undo `csv_text`, so that a table of ours can be read again."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def class_folders(names: Sequence[str]) -> list[str]:
    """Name a folder for each class, as nearly like the class as any file system allows."""
    plain = [re.sub(r'^[. ]|[<>:"/\\|?*\x00-\x1f]|[. ]$', "_", name[:60]) or "_" for name in names]
    if len({name.casefold() for name in plain}) < len(plain):  # Two would share a folder.
        return [f"{index:03d}-{name}" for index, name in enumerate(plain)]
    return plain


def file_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()


def render_html(template: Path, **values: Any) -> str:
    import jinja2  # Every command imports this module, and few need jinja2.

    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "autoescape": True}
    pages = jinja2.Environment(undefined=jinja2.StrictUndefined, **options)
    pages.keep_trailing_newline = True
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return pages.from_string(template.read_text(encoding="utf-8")).render(values)


@contextmanager
def file_lock(path: Path, what: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another process that is working on %s", what)
        held = FileLock(path).acquire()
    with held:
        yield


def require_flock(path: Path) -> None:
    """Without it filelock falls back on marker files, which a killed job would leave for ever."""
    import fcntl  # Windows lacks it, and every SLURM login node has it.

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            pass
        except OSError as error:
            raise UserError(
                f"cannot lock {path} ({error.strerror}).\n"
                "Name a results_dir on a file system that has flock."
            ) from error


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        # It tries a few times, since another process that only asks holds it for a moment too.
        with FileLock(path).acquire(timeout=0.03, poll_interval=0.003):
            return False
    except Timeout:
        return True
    except OSError:  # The results may be a read-only copy.
        return False
