"""Each row's nearest neighbours by cosine, in time that grows more slowly than the rows' square."""

import math

import numpy as np
from numpy.typing import NDArray

from delta_core.data.datasets import in_parts

MOST_EXACT = 20_000  # With more rows, each is compared only with those in the nearest cells.
PROBED_CELLS = 4
ROWS_A_CENTRE = 40  # k-means sees this many rows for each cell.
LARGEST_CELL = 10  # A cell offers at most this many times the mean cell's rows as neighbours.
PAIRS_AT_ONCE = 8_000_000

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


def nearest(rows: Floats, count: int) -> tuple[Indices, Floats]:
    """Return the `count` nearest other rows and their cosines, the nearest first.

    The rows must have unit length. Where there are too few, a row lists itself with a cosine of -1.
    """
    found = np.repeat(np.arange(len(rows))[:, None], count, axis=1)
    cosines = np.full(found.shape, -1, np.float32)
    for members, asking in _cells(rows):
        theirs, kept = rows[members].T, min(count, len(members))
        for some in in_parts(asking, 1 + PAIRS_AT_ONCE // len(members)):
            each = rows[some] @ theirs
            own = members.searchsorted(some).clip(max=len(members) - 1)
            is_member = members[own] == some
            each[is_member, own[is_member]] = -2
            best = each.argpartition(-kept, axis=1)[:, -kept:]
            both = np.hstack([cosines[some], np.take_along_axis(each, best, 1)])
            order = (-both).argsort(axis=1, kind="stable")[:, :count]
            found[some] = np.take_along_axis(np.hstack([found[some], members[best]]), order, 1)
            cosines[some] = np.take_along_axis(both, order, 1)
    return found, cosines


def _cells(rows: Floats) -> list[tuple[Indices, Indices]]:
    """List each cell's members, and the rows that look for neighbours among them."""
    if len(rows) <= MOST_EXACT:
        return [(np.arange(len(rows)),) * 2] if len(rows) else []
    cells = math.isqrt(len(rows))
    sample = rows[np.random.RandomState(0).permutation(len(rows))[: ROWS_A_CENTRE * cells]]
    centres = sample[:cells].copy()
    for _ in range(4):
        np.add.at(centres, (sample @ centres.T).argmax(axis=1), sample)
        centres = unit(centres)
    probed = np.concatenate([_nearest_centres(part, centres) for part in in_parts(rows, 4096)])
    members, asking = (_rows_by_value(x, cells) for x in (probed[:, :1], probed))
    most = LARGEST_CELL * len(rows) // cells
    return [(x[:most], y) for x, y in zip(members, asking, strict=True) if len(x)]


def _nearest_centres(rows: Floats, centres: Floats) -> Indices:
    each = -rows @ centres.T
    best = each.argpartition(PROBED_CELLS, axis=1)[:, :PROBED_CELLS]
    return np.take_along_axis(best, np.take_along_axis(each, best, 1).argsort(axis=1), 1)


def _rows_by_value(table: Indices, values: int) -> list[Indices]:
    rows = table.ravel().argsort(kind="stable") // table.shape[1]
    return np.split(rows, np.bincount(table.ravel(), minlength=values).cumsum()[:-1])


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6)
    return scaled
