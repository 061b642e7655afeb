"""Tensors that are slow to make and that cells share."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from torch import Tensor

from benchmark.runs.locks import holding
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors

log = logging.getLogger(__name__)


def cached_tensors(
    path: Path | None, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """One process makes them while the others wait. A damaged file is made again.

    A cache that is full or read-only costs time, and never a cell that has trained for days.
    """
    if path is None:
        return make()
    with ExitStack() as locked:
        with suppress(OSError):
            locked.enter_context(holding(path.with_suffix(".lock"), what))
        try:
            return load_tensors(path)[0]
        except DamagedFileError as error:
            log.warning("%s", error)
        except OSError:
            pass  # not made yet
        tensors = make()
        try:
            save_tensors(path, tensors)
        except OSError as error:
            log.warning("cannot keep %s in %s: %s", what, path.parent, error.strerror)
        return tensors
