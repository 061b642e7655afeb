"""Keeping two machines out of one folder where `flock` holds only within each, as on GPFS.

A process that has the `flock` writes a lease file of its own, and then looks for others. Of two
that do so at once, at least one sees the other and steps back. The holder keeps touching its file,
so that the lease of a dead machine expires.
"""

import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmark.errors import UserError
from benchmark.support.files import file_lock

log = logging.getLogger(__name__)

RENEW_SECONDS = 10.0
EXPIRY_SECONDS = 180.0  # A busy file server may stall for a minute or two.
PREFIX = ".lease."


@contextmanager
def leased(lock: Path, what: str) -> Iterator[Callable[[], None]]:
    """Hold the folder of `lock`, and yield a check that raises if another machine takes it."""
    with file_lock(lock, what):
        ours = lock.with_name(f"{PREFIX}{uuid.uuid4().hex}.{socket.gethostname()}")
        ended, lost = threading.Event(), threading.Event()

        def check() -> None:
            if lost.is_set():
                raise UserError(f"{what} was taken over by another machine, or deleted")

        renewing = threading.Thread(target=_renew, args=(ours, ended, lost), daemon=True)
        try:
            _acquire(ours, what)
            renewing.start()
            yield check
        finally:
            ended.set()
            ours.unlink(missing_ok=True)


def _acquire(ours: Path, what: str) -> None:
    announced = False
    while True:
        ours.touch()
        if not (rivals := _live_rivals(ours)):
            return
        ours.unlink()
        if not announced:
            log.info("Waiting for %s, which is working on %s", _host(rivals[0]), what)
        announced = True
        # With equal waits, two rivals would meet again.
        time.sleep(RENEW_SECONDS * random.SystemRandom().random())


def _live_rivals(ours: Path) -> list[Path]:
    """Dead leases are deleted. One from this machine is dead, since we hold its `flock`."""
    now, live = ours.stat().st_mtime, []  # This is the clock that dated their files.
    for other in set(ours.parent.glob(f"{PREFIX}*")) - {ours}:
        with suppress(FileNotFoundError):
            if _host(other) == _host(ours) or now - other.stat().st_mtime > EXPIRY_SECONDS:
                other.unlink()
            else:
                live.append(other)
    return live


def _renew(ours: Path, ended: threading.Event, lost: threading.Event) -> None:
    while not ended.wait(RENEW_SECONDS):
        try:
            os.utime(ours)
        except FileNotFoundError:  # It expired while this process was suspended.
            lost.set()
            return
        except OSError as error:
            log.warning("cannot renew %s (%s)", ours, error.strerror)


def _host(lease: Path) -> str:
    return lease.name.removeprefix(PREFIX).partition(".")[2]
