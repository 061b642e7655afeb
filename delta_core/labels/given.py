"""From labels as a program holds them, such as a list of names, to `WeakLabels`."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from delta_core.data.classes import Classes, as_number, folded
from delta_core.data.columns import (
    BITS,
    HEADINGS,
    YES,
    find_columns,
    other_labels,
    require_classes,
)
from delta_core.data.containers import Names, as_columns, named, own_names, plain, renamed
from delta_core.data.label_text import MISSING, Label, LabelOptions, are_one_hot, read_labels
from delta_core.data.remarks import Remarks
from delta_core.data.votes import listed_votes, majority
from delta_core.labels.weak import WeakLabels


def as_weak_labels(
    labels: Any,
    class_names: Sequence[str] | None = None,
    trusted: bool = False,
    separator: str | None = None,
    missing_labels: Collection[str | int] = (),
) -> tuple[WeakLabels, tuple[str, ...]]:
    """Return the labels and the classes' names.

    `labels` is `WeakLabels`, an N x C mask, a table, or has for each image a class, a list or set
    of candidates, or None. All are read as a label table is, with the same `separator` and
    `missing_labels`, and each guess is a warning. So a whole number is a class's name, or an index
    if `class_names` are listed. A single label may be wrong, unless it is `trusted`.
    """
    listed = None if class_names is None else tuple(map(str, class_names))
    if isinstance(labels, WeakLabels):
        return labels, _names(listed, labels.num_classes)
    missing, remarks = tuple(map(str, _listed(plain(missing_labels)))), Remarks()
    columns = as_columns(labels)
    each = _of_table(columns, listed, remarks) if columns else {"": labels}
    own = own_names(labels := next(iter(each.values())))
    options = LabelOptions(class_names=listed or own, separator=separator, missing_labels=missing)
    if "" in each and not _is_boolean_mask(labels):
        each = {"": _rows(labels)}

    if "" in each and (mask := _as_mask(labels, each[""], missing)) is not None:
        names, votes = _names(options.class_names, mask.shape[1]), None
        if options.class_names is None:
            require_classes(mask.numpy(), "these columns", False, remarks)
    else:
        texts = {who: _as_text(_rows(x) if who else x, own, listed) for who, x in each.items()}
        names, indices = read_labels([x for y in texts.values() for x in y], options, remarks)
        answers, votes = list(map(indices, texts.get("", ()))), None
        if "" not in texts:
            by_image = zip(*(map(indices, column) for column in texts.values()), strict=True)
            voted = [dict(zip(texts, one, strict=True)) for one in by_image]
            answers = [majority(str(row), one) for row, one in enumerate(voted)]
            votes = None if trusted else listed_votes(voted, len(names))[0]
        mask = _mask(answers, len(names))
    for note in remarks.notes:
        warnings.warn(note, stacklevel=3)
    mask[~mask.any(dim=1)] = True
    return WeakLabels(mask, (mask.sum(dim=1) > 1) | trusted, votes), _names(names, len(names))


def _of_table(columns: Mapping[str, Any], listed: Names | None, remarks: Remarks) -> dict[str, Any]:
    """Return each annotator's column. Labels that are no votes come under a blank name."""
    header, values = list(columns), list(columns.values())
    if header == list(map(str, range(len(header)))):  # It is an array, whose columns have no names.
        return {"": np.column_stack([np.asarray(column, object) for column in values])}
    # A class may be called `target` or `worker`, so among 0/1 columns only `label` has a role.
    are_bits = all(_cell(x).casefold() in BITS for column in values for x in column)
    spellings = {"label": [["label"]]} if are_bits else HEADINGS
    roles = find_columns(header, {k: x for k, x in spellings.items() if k != "file"}, remarks)
    with_names = [x for x in values if own_names(x)]
    if "label" in roles or len(values) == 1 or len(with_names) == 1:
        return {"": values[roles["label"]] if "label" in roles else (with_names or values)[0]}
    if with_names:
        raise ValueError(f"several columns have classes. {remarks.choosing('label', 'NAME')}")
    others = [index for index in range(len(header)) if index not in roles.values()]
    body = [list(map(_cell, row)) for row in zip(*values, strict=True)]
    votes, one_hot = other_labels(header, body, others, listed, remarks)
    if votes:
        return {header[index]: values[index] for index in votes}
    if not one_hot:
        if roles or find_columns(header, {"file": HEADINGS["file"]}, remarks):
            raise ValueError(f"no column is called `label`. {remarks.choosing('label', 'NAME')}")
        remarks.note("read as candidates. If they are votes, call each annotator_NAME", header)
        return {"": list(zip(*values, strict=True))}
    remarks.note("columns that are not read", [header[x] for x in others if x not in one_hot])
    if odd := [(x, row[x]) for row in body for x in one_hot if row[x].casefold() not in BITS]:
        raise ValueError(f"{header[odd[0][0]]} is {odd[0][1]!r}, and not 0 or 1")
    names: Sequence[str] = [header[index] for index in one_hot]
    is_renamed = listed and set(map(folded, names)).isdisjoint(map(folded, listed))
    names = _names(listed, len(names)) if is_renamed else names
    marks = ([row[index].casefold() in YES for index in one_hot] for row in body)
    return {"": [[name for name, on in zip(names, row, strict=True) if on] for row in marks]}


def _cell(value: Any) -> str:
    """Write a table's value as a CSV file would hold it."""
    text = str(value.item() if isinstance(value, Tensor) else value)
    return "" if text in MISSING else text


def _rows(labels: Any) -> list[Any]:
    is_a_column = getattr(labels, "shape", ())[1:] == (1,)
    rows = plain(labels[:, 0] if is_a_column else labels)
    if not isinstance(rows, list) or not rows:
        raise ValueError("labels must have an entry for each image")
    return rows


def _is_boolean_mask(labels: Any) -> bool:
    is_array = isinstance(labels, Tensor | np.ndarray) and labels.ndim == 2 and min(labels.shape)
    return bool(is_array) and labels.shape[1] > 1 and str(labels.dtype).endswith("bool")


def _as_mask(labels: Any, rows: Any, missing: Collection[str]) -> Tensor | None:
    """Return the rows as a mask if they are one-hot. A row may be blank as a whole."""
    if _is_boolean_mask(labels):
        return labels.cpu().clone() if isinstance(labels, Tensor) else torch.tensor(labels.copy())
    blank = {*MISSING, *missing, "", "-1"}
    is_given = [any(str(x) not in blank for x in _listed(row)) for row in rows]
    given = list(compress(rows, is_given))
    if not given or not all(isinstance(row, list) for row in given):
        return None
    empty = [0] * len(given[0])
    # An array is a mask even if every row is [0, 1].
    if not are_one_hot([*given, empty] if isinstance(labels, Tensor | np.ndarray) else given):
        return None
    return torch.tensor([x if on else empty for x, on in zip(rows, is_given, strict=True)]).bool()


def _as_text(rows: list[Any], own: Names | None, listed: Names | None) -> list[Label]:
    """Write each label as a table would hold it, but keep a program's candidates apart."""
    if own:
        own = renamed(own, listed)
        rows = [[y for x in _listed(row) for y in _listed(named(x, own))] for row in rows]
    whole = [x for row in rows for x in _listed(row) if isinstance(x, int)]
    numbers = set(whole) - (set() if "-1" in (listed or ()) else {-1})
    are_words = not listed and all(isinstance(x, bool) for x in whole)
    if numbers and listed and not Classes(listed, listed=True).indexable:
        are_names = numbers <= set(map(as_number, listed))
        if not are_names or numbers <= set(range(len(listed))):
            raise ValueError("these class_names are numbers, so write the labels as text, like '1'")

    def text(value: Any) -> str:
        return str(int(value) if isinstance(value, bool) and not are_words else value)

    return [
        row if isinstance(row, str) else tuple(text(x) for x in _listed(row) if x is not None)
        for row in rows
    ]


def _mask(answers: Sequence[Sequence[int]], classes: int) -> Tensor:
    if not (at := [(row, index) for row, answer in enumerate(answers) for index in answer]):
        raise ValueError("no image has a label")
    mask = torch.zeros(len(answers), classes, dtype=torch.bool)
    mask[tuple(torch.tensor(at).T)] = True
    return mask


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names(listed: Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = Classes(range(count) if listed is None else listed, listed=True).names
    if count < 2:
        raise ValueError(f"at least two classes are needed, and the labels have {max(count, 0)}")
    if len(names) != count:
        raise ValueError(f"class_names must be {count} different names, not {', '.join(names)}")
    return names
