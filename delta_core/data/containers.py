"""Taking apart whatever behaves like an array, a table or a dataset, whichever library made it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import IterableDataset

from delta_core.data.columns import HEADINGS, find_columns, heading_key
from delta_core.data.label_text import MISSING
from delta_core.data.remarks import Remarks

Names: TypeAlias = tuple[str, ...]


def as_columns(table: Any) -> dict[str, Any] | None:
    """Return the columns of a DataFrame, an Arrow table, a dict, or a list of dicts."""
    if isinstance(table, list | tuple) and table and all(isinstance(x, Mapping) for x in table):
        keys = dict.fromkeys(chain.from_iterable(table))
        return {str(key): [row.get(key) for row in table] for key in keys}
    headings = table if isinstance(table, Mapping) else getattr(table, "column_names", None)
    if (headings := getattr(table, "columns", None) if headings is None else headings) is None:
        return None
    if len(set(map(str, headings))) < len(headings):
        raise ValueError("two columns of this table have the same heading")
    return {str(name): table[name] for name in headings}


def plain(value: Any, depth: int = 2) -> Any:
    """Turn any container of labels into lists of text and whole numbers, with None for a blank."""
    if not isinstance(value, str | int | float | list):
        convert = getattr(value, "tolist", None) or getattr(value, "to_pylist", None)
        value = convert() if convert else value
        value = value.decode() if isinstance(value, bytes) else value
    if isinstance(value, str | int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping) and depth:
        ordered = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [plain(x, depth - 1) for x in ordered]
    if str(value) not in MISSING:
        raise ValueError(f"a label is a class's name or number, not {value!r}")
    return None


def own_names(source: Any) -> Names | None:
    """Return the classes that a torchvision dataset or a Hugging Face column lists."""
    feature = getattr(source, "features", None)
    names = getattr(getattr(feature, "feature", feature), "names", None)
    names = names or getattr(source, "classes", None)
    return tuple(map(str, names)) if isinstance(names, Iterable) else None


def named(label: Any, own: Names | None, listed: Sequence[str] | None) -> Any:
    """A source's numbers index its `own` names, unless the user has `listed` others for them."""
    if own is None or not isinstance(label := plain(label, 1), int):
        return label
    if listed and not set(own) <= set(map(str, listed)):
        own = tuple(map(str, listed))
    if not -1 <= label < len(own):
        raise ValueError(f"index {label} is outside 0..{len(own) - 1}")
    return None if label < 0 else [own[label]]


def as_features(data: Any, labels: Any) -> tuple[Tensor | None, Any]:
    """Return N x D numbers, or None if `data` is not that. A table may supply the labels too."""
    if columns := as_columns(data):
        if _image_heading(columns) is not None:
            return None, labels
        roles = find_columns(list(columns), HEADINGS, Remarks())
        about = dict(list(columns.items())[index] for index in roles.values())
        labels = about if labels is None and "label" in roles else labels
        parts = [_numbers(x, f"the column {k}") for k, x in columns.items() if k not in about]
        if not parts or max(part.ndim for part in parts) > 2:
            return None, labels
        return torch.column_stack(parts), labels
    if not isinstance(data, Tensor) and hasattr(data, "toarray"):  # It is SciPy's sparse matrix.
        data = data.toarray()
    is_listed = hasattr(data, "__len__") and hasattr(data, "__iter__") and not _is_an_image(data)
    if getattr(data, "ndim", 0) == 2 or (is_listed and _is_a_vector(next(iter(data), None))):
        return _numbers(data, "the features"), labels
    return None, labels


def taken_apart(data: Any, labels: Any, class_names: Any) -> tuple[Any, Any, Any]:
    """Return the images, labels and class names. A table or a dataset supplies those that are None.

    A dataset's images are read one at a time, to save memory, and its labels fill in as they are.
    """
    if columns := as_columns(data):
        if (heading := _image_heading(columns)) is None:
            raise ValueError(f"none of the columns {', '.join(columns)[:200]} holds images")
        images = columns.pop(heading)
        return images, columns if labels is None else labels, class_names
    is_array = hasattr(data, "__array__") or hasattr(data, "shape") or _is_an_image(data)
    if is_array or (isinstance(data, list | tuple) and labels is not None):
        return data, labels, class_names
    kinds = list(dict.fromkeys(names for names, _ in _parts(data)))
    union = tuple(dict.fromkeys(chain.from_iterable(filter(None, kinds))))
    if kinds[1:] and labels is None and None in kinds:
        raise ValueError("only some of these datasets list their classes. Give the labels yourself")
    if kinds[1:] and labels is None and class_names and not set(union) <= set(class_names):
        raise ValueError(f"class_names must have these datasets' own classes: {', '.join(union)}")
    found: list[Any] = []

    def images_of_items() -> Iterator[Any]:
        names = chain.from_iterable(repeat(x, n) if n else repeat(x) for x, n in _parts(data))
        for item, own in zip(_items(data), names, strict=False):
            image, *label = _as_pair(item)
            if label and labels is None:
                if kinds[1:] and isinstance(plain(label[0], 1), list):
                    raise ValueError("these datasets' classes differ, so each label must be one")
                found.append(named(label[0], own, class_names))
            yield image

    if class_names is None and (labels is None or not kinds[1:]):
        class_names = union or None
    return images_of_items(), found if labels is None else labels, class_names


def _parts(data: Any) -> list[tuple[Names | None, int]]:
    """List the runs of rows that share class names, each with its length, or 0 if that is open."""
    if hasattr(data, "datasets") and hasattr(data, "cumulative_sizes"):
        return [x for one in data.datasets if len(one) for x in _parts(one)]
    if hasattr(data, "dataset") and hasattr(data, "indices"):
        names, lengths = zip(*_parts(data.dataset), strict=True)
        rows = np.asarray(data.indices, int) % len(data.dataset)
        return [(names[x], 1) for x in np.cumsum(lengths).searchsorted(rows, side="right")]
    return [(own_names(data), len(data) if _is_indexed(data) else 0)]


def _is_indexed(data: Any) -> bool:
    has_rows = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return has_rows and not isinstance(data, IterableDataset)


def _items(data: Any) -> Iterable[Any]:
    if _is_indexed(data):
        return (data[index] for index in range(len(data)))
    return data if isinstance(data, Iterable) else [data]


def _as_pair(item: Any) -> Sequence[Any]:
    """Return the image, and then its label if it has one."""
    if not isinstance(item, Mapping):
        return item[:2] if isinstance(item, tuple | list) else [item]
    if (heading := _image_heading({key: [x] for key, x in item.items()})) is None:
        raise ValueError(f"none of the keys {', '.join(item)} holds an image")
    roles = find_columns(keys := list(item), {"label": HEADINGS["label"]}, Remarks())
    return [item[heading], *(item[keys[index]] for index in roles.values())]


def _image_heading(columns: Mapping[str, Any]) -> str | None:
    """Prefer a column of pixels to one of paths, and then go by the heading."""
    firsts: dict[str, Any] = {name: next(iter(column), None) for name, column in columns.items()}
    pixels = [k for k, x in firsts.items() if isinstance(x, Image.Image) or _axes(x) > 1]
    paths = [k for k, x in firsts.items() if isinstance(x, str | os.PathLike)]
    usual = [k for group in HEADINGS["file"] for k in pixels or paths if heading_key(k) in group]
    # Beside many columns of numbers, a file's name only says whose features they are.
    has_features = sum(isinstance(x, float | np.floating) for x in firsts.values()) > 3
    has_features |= any(_is_a_vector(x) and len(x) > 3 for x in firsts.values())
    if not pixels and has_features and not (usual and Path(firsts[usual[0]]).is_file()):
        return None
    return next(iter(usual or pixels), None)


def _axes(value: Any) -> int:
    return getattr(value, "ndim", 0)


def _is_an_image(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Image.Image)


def _is_a_vector(row: Any) -> bool:
    is_listed = isinstance(row, list | tuple) and bool(row)
    return _axes(row) == 1 or (is_listed and isinstance(row[0], int | float | np.number))


def _numbers(values: Any, what: str) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().float()
    try:
        array = np.asarray(values)
        # A column that holds a vector in each cell is an array of objects.
        array = np.asarray(array.tolist() if array.dtype == object else array, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be numbers, as many in each row") from error
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))
