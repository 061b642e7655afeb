"""From labels as a program holds them, such as a list of names, to `WeakLabels`."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from delta_core.data.classes import Classes, tidied
from delta_core.data.label_text import MISSING, Label, LabelOptions, are_one_hot, read_labels
from delta_core.data.remarks import Remarks
from delta_core.labels.weak import WeakLabels

ANNOTATOR = re.compile("annotator|rater|worker|labell?er", re.IGNORECASE)


def as_weak_labels(
    labels: Any,
    class_names: Sequence[str] | None = None,
    trusted: bool = False,
    separator: str | None = None,
    missing_labels: Collection[str | int] = (),
) -> tuple[WeakLabels, tuple[str, ...]]:
    """Return the labels and the classes' names.

    `labels` is `WeakLabels`, an N x C mask, or has for each image a class, a list or set of
    candidates, or None. An integer is a class's index, or -1 for a missing label. Text is read as
    a label table's is, with the same `separator` and `missing_labels`, and each guess is a warning.
    A single label may be wrong, unless it is `trusted`.
    """
    listed = None if class_names is None else tuple(map(str, class_names))
    if isinstance(labels, WeakLabels):
        return labels, _names(listed, labels.num_classes)
    headings = [x for x in getattr(labels, "columns", ()) if isinstance(x, str)]
    if sum(bool(ANNOTATOR.match(x)) for x in headings) > 1:
        raise ValueError("these columns are votes. Give one label an image, or WeakLabels' votes")
    if hasattr(labels, "to_numpy"):  # pandas has blanks of its own.
        labels = labels.to_numpy(dtype=object, na_value=None)
    is_a_column = getattr(labels, "shape", ())[1:] == (1,)
    rows = _plain(labels[:, 0] if is_a_column else labels)
    if not isinstance(rows, list) or not rows:
        raise ValueError("labels must have an entry for each image")

    missing = set(map(str, _listed(_plain(missing_labels))))
    width = _mask_width(labels, rows, missing)
    if width and width == len(headings) and set(headings) <= set(listed or headings):
        rows, width = [[x for x, on in zip(headings, row, strict=True) if on] for row in rows], 0
    if width:
        mask = torch.tensor([x if x and isinstance(x, list) else [0] * width for x in rows]).bool()
        names = _names(listed, width)
    else:
        mask, names = _read(rows, listed, separator, missing)
    mask[~mask.any(dim=1)] = True
    return WeakLabels(mask, (mask.sum(dim=1) > 1) | trusted), names


def _plain(value: Any, depth: int = 2) -> Any:
    """Turn tensors, arrays and sets into lists, and every kind of blank into None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple) and depth:
        return [_plain(x, depth - 1) for x in value]
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if not isinstance(value, str) and str(value) not in MISSING:
        raise ValueError(f"a label is a class's name or index, not {value!r}")
    return value if isinstance(value, str) else None


def _mask_width(labels: Any, rows: list[Any], missing: set[str]) -> int:
    """Return the number of classes if the rows are one-hot, and otherwise 0."""
    blank = MISSING | missing | {"", "-1"}
    given = [row for row in rows if (row if isinstance(row, list) else str(row) not in blank)]
    if not given or not all(isinstance(row, list) for row in given):
        return 0
    if isinstance(labels, Tensor | np.ndarray):  # It is a mask even if every row is [0, 1].
        given.append([0] * len(given[0]))
    return len(given[0]) if are_one_hot(given) else 0


def _read(
    rows: list[Any], listed: tuple[str, ...] | None, separator: str | None, missing: set[str]
) -> tuple[Tensor, tuple[str, ...]]:
    """Read names and indices as a table's text. Unlisted indices name the classes 0, 1, 2..."""
    seen, remarks = {x for row in rows for x in _listed(row)}, Remarks()
    blank = {None, -1} | {x for x in seen if isinstance(x, int) and str(x) in missing}
    if numbers := {x for x in seen - blank if isinstance(x, int)}:
        if listed is None:
            if {tidied(x) for x in seen if isinstance(x, str)} - MISSING - missing - {""}:
                raise ValueError("the labels mix names and indices, so list the class_names")
            listed = _names(None, max(numbers) + 1)
            unused = [name for index, name in enumerate(listed) if index not in numbers]
            remarks.note("indices start at 0, and no label names these classes", unused)
        if not Classes(listed, listed=True).indexable:
            raise ValueError("these class_names are numbers, so write the labels as text, like '1'")
    labels: list[Label] = [
        row if isinstance(row, str) else tuple(str(x) for x in _listed(row) if x not in blank)
        for row in rows
    ]
    options = LabelOptions(class_names=listed, separator=separator, missing_labels=tuple(missing))
    names, indices = read_labels(labels, options, remarks)
    for note in remarks.notes:
        warnings.warn(note, stacklevel=4)
    if not (at := [(row, index) for row, x in enumerate(labels) for index in indices(x)]):
        raise ValueError("no image has a label")
    mask = torch.zeros(len(rows), len(names), dtype=torch.bool)
    mask[tuple(torch.tensor(at).T)] = True
    return mask, _names(names, len(names))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names(listed: Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = Classes(range(count) if listed is None else listed, listed=True).names
    if count < 2:
        raise ValueError(f"at least two classes are needed, and the labels have {max(count, 0)}")
    if len(names) != count:
        raise ValueError(f"class_names must be {count} different names, not {', '.join(names)}")
    return names
