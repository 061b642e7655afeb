"""Who is working on what. A process's locks go however it ends, so none is ever stale."""

import json
import logging
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark.errors import UserError
from benchmark.files import write_json

log = logging.getLogger(__name__)

QUEUES = ".queues"


@contextmanager
def holding(path: Path, what: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another process that is working on %s", what)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_flock(path: Path) -> None:
    """Without it filelock falls back on marker files, which a killed job would leave for ever."""
    import fcntl  # as on every SLURM login node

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
        # A few tries, since another process that only asks holds it for a moment too.
        with FileLock(path).acquire(timeout=0.03, poll_interval=0.003):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy of the results
        return False


@contextmanager
def announcing_queue(results_dir: Path, evaluation_ids: Iterable[str]) -> Iterator[None]:
    """Let `queued_ids` in other processes see which cells this sweep is going to run."""
    for earlier in (results_dir / QUEUES).glob("*.json"):
        if not is_held(earlier.with_suffix(".lock")):  # its sweep was killed
            _remove_queue(earlier)
    listing = results_dir / QUEUES / f"{uuid.uuid4().hex}.json"
    try:
        with holding(listing.with_suffix(".lock"), "the queue"):
            write_json(listing, list(evaluation_ids))
            yield
    finally:
        _remove_queue(listing)


def _remove_queue(listing: Path) -> None:
    for path in (listing, listing.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


def queued_ids(results_dir: Path) -> set[str]:
    ids: set[str] = set()
    for listing in (results_dir / QUEUES).glob("*.json"):
        if is_held(listing.with_suffix(".lock")):
            with suppress(FileNotFoundError):  # that sweep has just ended
                ids.update(json.loads(listing.read_bytes()))
    return ids
