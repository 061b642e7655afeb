"""Taking apart whatever behaves like an array, a table or a dataset, whichever library made it."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from delta_core.data.columns import A_VOTE, HEADINGS, find_columns, heading_key
from delta_core.data.label_text import MISSING
from delta_core.data.remarks import Remarks

Names: TypeAlias = tuple[str, ...]

NO_FEATURES = ("group", "index", "unnamed0")


def as_columns(table: Any) -> dict[str, Any] | None:
    """Return the columns of a DataFrame, an Arrow table, a dict, or a list of dicts."""
    if isinstance(table, list | tuple) and table and all(isinstance(x, Mapping) for x in table):
        keys = dict.fromkeys(chain.from_iterable(table))
        return {str(key): [row.get(key) for row in table] for key in keys}
    if _is_read_by_rows(table):
        return None
    if isinstance(table, Mapping) and any(np.isscalar(x) for x in table.values()):
        raise ValueError("a dict must hold columns. For one from file to label, pass its values()")
    headings = table if isinstance(table, Mapping) else getattr(table, "column_names", None)
    if (headings := getattr(table, "columns", None) if headings is None else headings) is None:
        return None
    if len(set(map(str, headings))) < len(headings):
        raise ValueError("two columns of this table have the same heading")
    if hasattr(table, "with_format") and table.format["type"] in ("pandas", "arrow", "polars"):
        table = table.with_format(None)  # Those columns would lose their images and class names.
    return {str(name): table[name] for name in headings}


def _is_read_by_rows(data: Any) -> bool:
    """A Hugging Face dataset has columns too, but a transform makes others out of its rows."""
    if hasattr(data, "column_names") and hasattr(data, "with_format"):
        return not hasattr(data, "__len__") or data.format["type"] == "custom"
    return isinstance(data, Dataset)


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
    """Return the classes that a torchvision dataset or a Hugging Face one or its column lists."""
    if isinstance(feature := getattr(source, "features", None), Mapping):
        feature = feature.get("label", feature.get("labels"))
    names = getattr(getattr(feature, "feature", feature), "names", None)
    names = names or getattr(source, "classes", None)
    return tuple(map(str, names)) if isinstance(names, Iterable) else None


def renamed(own: Names, listed: Sequence[str] | None) -> Names:
    """A source's numbers index its `own` names, unless the user has `listed` others for them."""
    return tuple(listed) if listed and not set(own) <= set(listed) else own


def named(label: Any, own: Names | None) -> Any:
    """Turn an index into a list that holds its name, which nothing can take for a number."""
    if own is None or not isinstance(label := plain(label, 1), int):
        return label
    if not -1 <= label < len(own):
        raise ValueError(f"index {label} is outside 0..{len(own) - 1}")
    return None if label < 0 else [own[label]]


def as_features(data: Any, labels: Any) -> tuple[Tensor | None, Any]:
    """Return N x D numbers, or None if `data` is not that. A table may supply the labels too."""
    if columns := as_columns(data):
        if _image_heading(columns) is not None:
            return None, labels
        about = {k: x for k, x in columns.items() if _is_about_the_image(k, x, labels)}
        if about:
            warnings.warn(f"these columns are no features: {', '.join(about)}", stacklevel=3)
        if labels is None and about:
            labels = about | {"file": ["-" for _ in next(iter(about.values()))]}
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
        if labels is None:  # With a column of files, no other one is the labels by default.
            labels = columns | {"file": ["-" for _ in next(iter(columns.values()), ())]}
        return images, labels, class_names
    is_array = hasattr(data, "__array__") or hasattr(data, "shape") or _is_an_image(data)
    if (is_array and not _is_read_by_rows(data)) or (
        isinstance(data, list | tuple) and labels is not None
    ):
        return data, labels, class_names
    class_names = None if class_names is None else tuple(map(str, class_names))
    kinds = list(dict.fromkeys(names for names, _ in _parts(data))) or [None]
    union = tuple(dict.fromkeys(chain.from_iterable(filter(None, kinds))))
    if kinds[1:] and labels is None and None in kinds:
        raise ValueError("only some of these datasets list their classes. Give the labels yourself")
    if kinds[1:] and labels is None and class_names and not set(union) <= set(class_names):
        raise ValueError(f"class_names must have these datasets' own classes: {', '.join(union)}")
    found: list[Any] = []
    called = {own: renamed(own, class_names) for own in kinds if own}

    def images_of_items() -> Iterator[Any]:
        names = chain.from_iterable(repeat(x, n) if n else repeat(x) for x, n in _parts(data))
        for item, own in zip(_items(data), names, strict=False):
            image, *label = _as_pair(item)
            if label and labels is None:
                if kinds[1:] and isinstance(plain(label[0], 1), list):
                    raise ValueError("these datasets' classes differ, so each label must be one")
                found.append(named(label[0], own and called[own]))
            yield image

    if class_names is None and (labels is None or not kinds[1:]):
        class_names = (union if kinds[1:] else kinds[0]) or None
    return images_of_items(), found if labels is None else labels, class_names


def _is_about_the_image(heading: str, column: Any, labels: Any) -> bool:
    """A feature must not give the label away, as an id, a vote or the label itself would."""
    key, usual = heading_key(heading), [x for groups in HEADINGS.values() for x in groups]
    if any(key in group for group in [*usual, NO_FEATURES]) or A_VOTE.fullmatch(key):
        return True
    with suppress(TypeError, ValueError):
        ours, theirs = np.asarray(column, float), np.asarray(labels, float)
        return np.array_equal(ours, theirs, equal_nan=True)
    return False


def _parts(data: Any) -> list[tuple[Names | None, int]]:
    """List the runs of rows that share class names, each with its length, or 0 if that is open."""
    if own_names(data) is not None:
        return [(own_names(data), len(data) if _is_indexed(data) else 0)]
    if hasattr(data, "datasets") and hasattr(data, "cumulative_sizes"):
        return [x for one in data.datasets if len(one) for x in _parts(one)]
    if hasattr(data, "dataset") and hasattr(data, "indices"):
        names, lengths = zip(*_parts(data.dataset), strict=True)
        rows = np.asarray(data.indices, int) % len(data.dataset)
        return [(names[x], 1) for x in np.cumsum(lengths).searchsorted(rows, side="right")]
    return [(None, len(data) if _is_indexed(data) else 0)]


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
