"""Sorting runs into tables, annotations and methods, and naming each part."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from benchmark.planning.cell import settings_id
from benchmark.planning.settings import flatten
from benchmark.reporting.results import Run, describe_overrides

Level: TypeAlias = Literal["dataset", "annotation", "method"]
LONGEST_DIFFERENCE = 60  # characters; a longer one is shown as a hash


def split(runs: Iterable[Run], level: Level, table: Sequence[Run]) -> list[tuple[str, list[Run]]]:
    """`runs` by their settings at `level`, labelled and in order.

    Different settings never share a label anywhere in `table`.
    """
    parts: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.seed):
        parts[settings_id(_settings(run, level))].append(run)
    labelled = [(_distinct_label(part[0], level, table), part) for part in parts.values()]

    def order(item: tuple[str, list[Run]]) -> tuple[float, str, bool, str]:
        label, (run, *_) = item
        shown = run.display[level]
        position = math.inf if shown["position"] is None else shown["position"]
        return position, shown["label"], bool(_overrides(run, level)), label

    return sorted(labelled, key=order)


def _settings(run: Run, level: Level) -> dict[str, Any]:
    """The dataset's level has all that is neither the annotation's nor the method's."""
    if level != "dataset":
        return run.settings[level]
    return {k: v for k, v in run.settings.items() if k not in ("seed", "annotation", "method")}


def _overrides(run: Run, level: Level) -> dict[str, Any]:
    if level == "dataset":
        others = ("method.", "annotation.")
        return {k: v for k, v in run.overrides.items() if not k.startswith(others)}
    prefix = f"{level}."
    return {k.removeprefix(prefix): v for k, v in run.overrides.items() if k.startswith(prefix)}


def _label(run: Run, level: Level) -> str:
    label = run.display[level]["label"]
    if changes := _overrides(run, level):
        label += f" ({describe_overrides(changes)})"
    if level == "dataset":
        label += f", profile {run.profile}, {run.extractor} features"
    return label


def _distinct_label(run: Run, level: Level, table: Sequence[Run]) -> str:
    """A raised version or an edited YAML file is no override, so it is found by comparing."""
    label, ours = _label(run, level), dict(flatten(_settings(run, level)))
    namesakes = [dict(flatten(_settings(r, level))) for r in table if _label(r, level) == label]
    keys = {key for other in namesakes for key in other | ours if other.get(key) != ours.get(key)}
    if not keys:
        return label
    difference = describe_overrides({key: ours.get(key) for key in sorted(keys)})
    if len(difference) > LONGEST_DIFFERENCE:
        difference = settings_id(ours)[:6]
    return f"{label} [{difference}]"
