"""Finding a published file on this machine, or fetching it. No file is used before its check."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import IO
from urllib.request import Request, urlopen

from benchmark.config.site import Site
from benchmark.errors import UnavailableError, UserError
from benchmark.support import files

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # A server may be silent for this long.
PROGRESS_SECONDS = 3
CARRIES_ON = " The same command carries on from there."


@dataclass(frozen=True)
class RemoteFile:
    url: str
    is_sound: Callable[[Path], bool]
    hint: str = ""  # This ends the sentence that says where to put it, as in ", or install ...".

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def checked(self, path: Path) -> Path:
        if not self.is_sound(path):
            raise corrupt(path)
        return path


def corrupt(path: Path) -> UserError:
    return UserError(f"{path} fails its checksum: it is damaged, or another file. Replace it.")


def has_digest(algorithm: str, wanted: str) -> Callable[[Path], bool]:
    return lambda path: files.file_digest(path, algorithm) == wanted


def find(file: RemoteFile, folders: Sequence[Path], site: Site | None) -> Path | None:
    """Return the first copy in `folders` or the cache, after checking it."""
    for folder in [*folders, *_spare(site)]:
        if (folder / file.name).is_file():
            return file.checked(folder / file.name)
    return None


def obtain(file: RemoteFile, folders: Sequence[Path], site: Site | None) -> Path:
    """Find the file, or download it into the first of `folders`, or if need be the cache."""
    if found := find(file, folders, site):
        return found
    places = [folders[0], *_spare(site)]
    folder = next((x for x in places if os.access(files.nearest_existing(x), os.W_OK)), places[0])
    fix = f"Put that file in {folder}{file.hint}."
    if site and not site.download:
        raise UnavailableError(f"download=false, and {file.url} is not here.\n{fix}")
    url = f"{site.mirror.rstrip('/')}/{file.name}" if site and site.mirror else file.url
    with files.file_lock(folder / f".{file.name}.lock", f"the download of {file.name}"):
        if found := find(file, folders, site):  # Whoever held the lock has fetched it.
            return found
        partial = folder / f".{file.name}{files.TEMPORARY_SUFFIX}"  # The lock makes one name safe.
        try:
            return _completed(file, url, partial).replace(folder / file.name)
        except UnavailableError as error:
            raise UnavailableError(f"{error}\n{fix}") from error


def _completed(file: RemoteFile, url: str, partial: Path) -> Path:
    """Carry on from what a broken download left, and start again if that was no good."""
    for _ in range(2 if partial.exists() else 1):
        _download(url, partial)
        if file.is_sound(partial):
            return partial
        partial.unlink()
    raise UnavailableError(f"the download of {url} fails its checksum.")


def _spare(site: Site | None) -> list[Path]:
    return [site.cache_dir / "data"] if site else []


def _download(url: str, path: Path) -> None:
    """Add the rest to `path`. A server that ignores the range sends the whole file instead."""
    start = path.stat().st_size if path.exists() else 0
    try:
        request = Request(url, headers={"Range": f"bytes={start}-"} if start else {})
        response = urlopen(request, timeout=TIMEOUT_SECONDS)
    except (OSError, HTTPException, ValueError) as error:
        if start and getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing comes after `start`.
        raise _failed(url, error) from error
    mode = "ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb"
    with response, files.errors_naming(path), path.open(mode) as file:
        _copy(url, response, file)
        file.flush()
        os.fsync(file.fileno())


def _copy(url: str, response: HTTPResponse, file: IO[bytes]) -> None:
    """Progress goes out as lines, which read as well in a job's log as on a terminal."""
    stated = response.headers.get("Content-Length", "")
    total = file.tell() + int(stated) if stated.isdigit() else None
    log.info("Downloading %s%s", url, f" ({total / 1e6:.1f} MB)" if total else "")
    shown_at = time.monotonic()
    while True:
        try:
            block = response.read1(2**20)
        except (OSError, HTTPException) as error:
            raise _failed(url, error, CARRIES_ON) from error
        if not block:
            break
        file.write(block)
        if time.monotonic() - shown_at >= PROGRESS_SECONDS:
            shown_at = time.monotonic()
            share = f", {file.tell() / total:.0%}" if total else ""
            log.info("  %.1f MB%s", file.tell() / 1e6, share)
    if total and file.tell() < total:
        raise _failed(url, f"it broke off after {file.tell():,} of {total:,} bytes", CARRIES_ON)


def _failed(url: str, why: object, then: str = "") -> UnavailableError:
    return UnavailableError(f"cannot download {url} ({getattr(why, 'reason', why)}).{then}")
