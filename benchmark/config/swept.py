"""Settings that a sweep is given several values of, as in method.cls_weight=0.1,1,10."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from benchmark.config.cell import PARTS, Cell
from benchmark.config.settings import flatten
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

MOST_COMBINATIONS = 1000
# These take a list although their default is null. They are the last part of a key.
NULL_LISTS = ("class_prior", "guidance_interval", "flips", "matrix")


def typed_axes(
    typed: Mapping[str, list[Any]], cells: Sequence[Cell], catalogue: Catalogue
) -> dict[str, list[Any]]:
    """List the values to try for each key. For a setting that is a list, 1,2 means [1,2]."""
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
        part = getattr(cell, group) if name and group in PARTS else None
        if isinstance(default, list) or (
            default is None and part and name in catalogue.own_values(group, part.name)
        ):
            return True
    return key.rpartition(".")[2] in NULL_LISTS


def value_of(settings: Mapping[str, Any], key: str, otherwise: Any = None) -> Any:
    """Look up a setting of a cell or a result, by the key that a user types."""
    flat = dict(flatten(settings))
    places = (key, f"evaluation.{key}", "val_per_class" if key == "dataset.val_per_class" else key)
    return next((flat[place] for place in places if place in flat), otherwise)


def differing_keys(cells: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> list[str]:
    """Find the changed settings that differ between cells, given as (overrides, settings)."""

    def differs(key: str) -> bool:
        values = (typed.get(key, value_of(settings, key, ...)) for typed, settings in cells)
        return len({repr(value) for value in values if value is not ...}) > 1

    return list(filter(differs, dict.fromkeys(key for typed, _ in cells for key in typed)))


def swept_keys(cells: Sequence[Cell]) -> list[str]:
    """Seeds share their settings, so it is enough to look at one seed's cells."""
    first = [cell for cell in cells if cell.seed == cells[0].seed]
    return differing_keys([(cell.overrides, cell.settings()) for cell in first])


def setting_text(value: Any) -> str:
    """Write a value as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
