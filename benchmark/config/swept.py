"""Settings that a sweep is given several values of, as in method.cls_weight=0.1,1,10."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchmark.config.cell import Cell
from benchmark.config.settings import flatten
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

MOST_COMBINATIONS = 1000
# These take a list although their default is null. They are the last part of a key.
NULL_LISTS = ("class_prior", "guidance_interval", "flips", "matrix")


def typed_axes(
    typed: Mapping[str, list[Any]], cells: Sequence[Cell], catalogue: Catalogue
) -> dict[str, list[Any]]:
    """The values to try for each. For a setting that is a list, 1,2 is the one value [1,2]."""
    axes, combinations = {}, 1
    for key, values in typed.items():
        if not values:
            raise UserError(f"{key} has an empty range, which leaves nothing to run")
        is_one_list = not isinstance(values[0], list) and _takes_a_list(key, cells, catalogue)
        axes[key] = [values] if is_one_list else values
        combinations *= len(axes[key])
    if combinations > MOST_COMBINATIONS:
        raise UserError(
            f"these values have {combinations:,} combinations, and the limit is "
            f"{MOST_COMBINATIONS:,}. `delta-bench tune` searches so large a space."
        )
    return axes


def _takes_a_list(key: str, cells: Sequence[Cell], catalogue: Catalogue) -> bool:
    """A null in a user's own file may stand for a list, so it is taken for one."""
    group, _, name = key.partition(".")
    for cell in cells:
        default = value_of(cell.settings(), key)
        part = getattr(cell, group, None) if name and group != "evaluation" else None
        if isinstance(default, list) or (
            default is None and part and name in catalogue.own_values(group, part.name)
        ):
            return True
    return key.rpartition(".")[2] in NULL_LISTS


def value_of(settings: Mapping[str, Any], key: str) -> Any:
    """Out of a cell's or a result's settings, by the key that a user types. None if it has none."""
    flat = dict(flatten(settings))
    places = (key, f"evaluation.{key}", "val_per_class" if key == "dataset.val_per_class" else key)
    return next((flat[place] for place in places if place in flat), None)


def differing_keys(overrides: Iterable[Mapping[str, Any]]) -> list[str]:
    """The settings that some cells have been given different values of."""
    values: dict[str, set[str]] = {}
    for one in overrides:
        for key, value in one.items():
            values.setdefault(key, set()).add(repr(value))
    return [key for key, seen in values.items() if len(seen) > 1]


def setting_text(value: Any) -> str:
    """As it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
