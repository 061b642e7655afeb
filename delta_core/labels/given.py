"""From labels as a program holds them, such as a list of names, to `WeakLabels`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from delta_core.labels.weak import WeakLabels

MOST_CLASSES = 1000


def as_weak_labels(
    labels: Any, class_names: Sequence[str] | None = None, trusted: bool = False
) -> tuple[WeakLabels, tuple[str, ...]]:
    """The labels and the classes' names.

    `labels` is `WeakLabels`, an N x C mask, or has for each image a class, a list or set of
    candidates, or None. A class is a name, or an index with -1 for a missing label. A single label
    may be wrong, unless it is `trusted`.
    """
    if isinstance(labels, WeakLabels):
        return labels, _names(class_names, labels.num_classes)
    if hasattr(labels, "to_numpy"):  # pandas', which has blanks of its own
        labels = labels.to_numpy(dtype=object, na_value=None)
    rows = _plain(labels)
    if not isinstance(rows, list) or not rows:
        raise ValueError("labels must have an entry for each image")
    if _is_mask(labels, rows):
        mask, names = torch.tensor(rows, dtype=torch.bool), _names(class_names, len(rows[0]))
    else:
        sets = [_candidates(row) for row in rows]
        names, index = _classes({one for row in sets for one in row}, class_names)
        mask = torch.zeros(len(sets), len(names), dtype=torch.bool)
        at = [(row, index[one]) for row, named in enumerate(sets) for one in named]
        mask[tuple(torch.tensor(at).T)] = True
    mask[~mask.any(dim=1)] = True
    return WeakLabels(mask, (mask.sum(dim=1) > 1) | trusted), names


def _plain(value: Any) -> Any:
    """Tensors, arrays and pandas' columns as Python's lists and numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        [_plain(x) for x in value] if isinstance(value, list | tuple | set | frozenset) else value
    )


def _is_mask(labels: Any, rows: list[Any]) -> bool:
    """With two classes, the list [0, 1] might be candidates. No set repeats a class, though."""
    if not all(isinstance(row, list) and len(row) == len(rows[0]) > 1 for row in rows):
        return False
    arrays = all(isinstance(row, Tensor | np.ndarray) for row in labels)
    numbers = arrays or any(row.count(row[0]) > 1 or len(row) > 2 for row in rows)
    return all(isinstance(x, bool) or (numbers and x in (0, 1)) for row in rows for x in row)


def _candidates(row: Any) -> list[int | str]:
    named = [x for x in (row if isinstance(row, list) else [row]) if x == x]  # NaN is pandas' blank
    named = [int(x) if isinstance(x, float) and x.is_integer() else x for x in named]
    if odd := [x for x in named if not isinstance(x, int | str | None)]:
        raise ValueError(f"a label is a class's name or index, not {odd[0]!r}")
    return [x for x in named if x not in (None, -1, "")]


def _classes(
    seen: set[int | str], class_names: Sequence[str] | None
) -> tuple[tuple[str, ...], dict[int | str, int]]:
    """The names, and the index that each name or number stands for."""
    numbers = [int(x) for x in seen if not isinstance(x, str)]
    if not seen:
        raise ValueError("no image has a label")
    if class_names is None and 0 < len(numbers) < len(seen):
        raise ValueError("the labels mix names and indices, so list the class_names")
    if class_names is None and not numbers:
        class_names = sorted(map(str, seen))
    names = _names(class_names, max(numbers) + 1 if class_names is None else len(class_names))
    index: dict[int | str, int] = {x: n for n, name in enumerate(names) for x in (n, name)}
    if numbers and any(x.isdecimal() and int(x) != n for n, x in enumerate(names)):
        raise ValueError("these class_names are numbers, so write the labels as text, like '1'")
    if class_names is None and len(numbers) < len(names):
        unused = min(set(range(len(names))) - set(numbers))
        warnings.warn(f"no label names class {unused}, and indices start at 0", stacklevel=4)
    if unknown := seen - index.keys():
        raise ValueError(f"the label {min(unknown, key=str)!r} is not one of {', '.join(names)}")
    return names, index


def _names(class_names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if not 2 <= count <= MOST_CLASSES:
        raise ValueError(f"there must be from 2 to {MOST_CLASSES:,} classes, not {count:,}")
    names = tuple(map(str, range(count) if class_names is None else class_names))
    if len(set(names)) != len(names) or len(names) != count:
        raise ValueError(f"class_names must be {count} different names, not {', '.join(names)}")
    return names
