"""Tensors that are slow to make and that cells share."""

import logging
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from benchmark.runs.locks import holding
from benchmark.tensor_files import DamagedFileError, load_tensors, save_tensors

log = logging.getLogger(__name__)


def cached_tensors(
    path: Path | None, what: str, make: Callable[[], dict[str, Tensor]]
) -> dict[str, Tensor]:
    """One process makes them while the others wait. A damaged file is made again."""
    if path is None:
        return make()
    with holding(path.with_suffix(".lock"), what):
        if path.exists():
            try:
                return load_tensors(path)[0]
            except DamagedFileError as error:
                log.warning("%s", error)
        tensors = make()
        save_tensors(path, tensors)
        return tensors
