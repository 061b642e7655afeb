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
    if level == "annotation":
        return run.settings[level]
    if level == "method":
        return run.settings[level] | {key: run.settings[key] for key in run.table_budget}
    shared = {k: v for k, v in run.settings.items() if k not in ("seed", "annotation", "method")}
    return shared | run.table_budget


def _overrides(run: Run, level: Level) -> dict[str, Any]:
    if level == "dataset":
        others = ("method.", "annotation.")
        return {k: v for k, v in run.changes.items() if not k.startswith(others)}
    prefix = f"{level}."
    return {k.removeprefix(prefix): v for k, v in run.overrides.items() if k.startswith(prefix)}


def _label(run: Run, level: Level) -> str:
    label = run.method_label if level == "method" else run.display[level]["label"]
    if changes := _overrides(run, level):
        label += f" ({describe_overrides(changes)})"
    if level == "dataset":
        label += f", profile {run.profile}, {run.extractor} features"
    return label


def _distinct_label(run: Run, level: Level, table: Sequence[Run]) -> str:
    """A raised version or an edited YAML file is no override, so it is found by comparing."""
    label, ours = _label(run, level), dict(flatten(_settings(run, level)))
    keys: set[str] = set()
    for namesake in [other for other in table if _label(other, level) == label]:
        theirs = dict(flatten(_settings(namesake, level)))
        differing = {key for key in theirs | ours if theirs.get(key) != ours.get(key)}
        if level == "method" and namesake.settings["annotation"] != run.settings["annotation"]:
            expected = [f"{key}." for key in run.display["method"].get("by_annotation", ())]
            differing = {key for key in differing if not f"{key}.".startswith(tuple(expected))}
        keys |= differing
    if not keys:
        return label
    difference = describe_overrides({key: ours.get(key) for key in sorted(keys)})
    if len(difference) > LONGEST_DIFFERENCE:
        difference = settings_id(ours)[:6]
    return f"{label} [{difference}]"
