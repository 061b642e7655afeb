"""Sorting runs into tables, before any format: rows, labels, means, spreads and best marks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from benchmark.config.cell import settings_id
from benchmark.config.settings import flatten
from benchmark.reporting.captions import sentences
from benchmark.reporting.columns import OVER_TYPICAL, Metric, chosen_metrics
from benchmark.reporting.paper_numbers import in_paper
from benchmark.reporting.results import Run, describe_overrides, tidy

Level: TypeAlias = Literal["dataset", "annotation", "method"]
LONGEST_DIFFERENCE = 60  # characters; a longer one is shown as a hash

SCHEDULE_LABELS = {"chen": "Chen et al.", "delta": "DELTA", "adaptive": "Adaptive (ours)"}
PAPERS_SCHEDULE = "delta"
MEASURED = ("minutes", "network_calls", "accuracy")


@dataclass(frozen=True)
class Entry:
    mean: float
    std: float | None  # the sample standard deviation; one seed has none
    n: int
    best: bool = False


@dataclass(frozen=True)
class Row:
    """One method on one annotation, over seeds."""

    label: str
    runs: list[Run]
    entries: dict[str, Entry]

    @property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.state == "done"]

    def name(self, part: str) -> str:
        return self.runs[0].name(part)

    @property
    def count(self) -> str:
        """'3', or '2 (1 failed)'."""
        others = Counter(run.state for run in self.runs if run.state != "done")
        note = ", ".join(f"{count} {state}" for state, count in sorted(others.items()))
        return f"{len(self.done)} ({note})" if note else str(len(self.done))


@dataclass(frozen=True)
class Group:
    """The methods on one annotation."""

    label: str
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    """Runs that share a dataset, a budget and an evaluation, and so can be compared."""

    name: str  # "Table 1"
    subject: str  # the dataset, the profile and the features
    caption: str
    metrics: list[Metric]
    groups: list[Group]
    sentences: tuple[str, ...] = ()  # of the caption

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group.rows]

    @property
    def real_images(self) -> Row | None:
        """Test images, scored as samples are. They are no method, so they are never ranked."""
        runs = [run for row in self.rows for run in row.done if "real_images" in run.protocol]
        if not runs or OVER_TYPICAL.isdisjoint(metric.name for metric in self.metrics):
            return None
        protocol = runs[0].protocol
        scores = protocol["real_images"] | {"consistency": protocol.get("judge_accuracy")}
        entries = {name: Entry(x, None, 1) for name, x in scores.items() if x is not None}
        return Row(f"{scores['samples']:,} images", runs[:1], entries)

    @property
    def dataset(self) -> str:
        return self.rows[0].runs[0].display["dataset"]["label"]

    @property
    def conditions(self) -> str:
        """The subject without its dataset."""
        return self.subject.removeprefix(self.dataset)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}"


def build_tables(runs: Sequence[Run], title: str, only: Sequence[str] = ()) -> list[Table]:
    runs = [one for run in runs for one in by_schedule(run)]
    entries = _entries(runs)
    tables = []
    for subject, shared in split_runs(runs, "dataset", runs):
        measured = {name for run in shared for name in run.metrics}
        metrics = [metric for metric in chosen_metrics(only) if metric.name in measured]
        if shared[0].extractor == "inception":  # no other features' distance is called FID
            metrics = [metric.as_fid() for metric in metrics]
        groups = []
        for annotation, members in split_runs(shared, "annotation", shared):
            rows = [
                Row(method, seeds, dict(entries[seeds[0].id_without("seed")]))
                for method, seeds in split_runs(members, "method", shared)
            ]
            _mark_best(rows, metrics)
            groups.append(Group(annotation, rows))
        said = tuple(sentences(shared, [metric.name for metric in metrics]))
        tables.append(Table(title, subject, " ".join(said), metrics, groups, said))
    return tables


def _entries(runs: Sequence[Run]) -> dict[str, dict[str, Entry]]:
    """By settings id, then by metric."""
    by_seed = tidy(runs).groupby(["settings_id", "metric"])["value"]
    entries: dict[str, dict[str, Entry]] = defaultdict(dict)
    for line in by_seed.agg(["mean", "std", "count"]).reset_index().to_dict("records"):
        std = None if math.isnan(line["std"]) else line["std"]
        entries[line["settings_id"]][line["metric"]] = Entry(line["mean"], std, line["count"])
    return entries


def _mark_best(rows: list[Row], metrics: list[Metric]) -> None:
    """A pretrained method is never ranked with one that trains from nothing."""
    rows = [row for row in rows if not row.runs[0].pretrained] or rows
    for metric in [metric for metric in metrics if metric.name != "labels_before"]:
        rivals = [row.entries for row in rows if metric.name in row.entries]
        shown = [round(rival[metric.name].mean, metric.decimals) for rival in rivals]
        if len(rivals) > 1:
            best = min(shown) if metric.lower_is_better else max(shown)
            for rival, value in zip(rivals, shown, strict=True):
                rival[metric.name] = replace(rival[metric.name], best=value == best)


def split_runs(
    runs: Iterable[Run], level: Level, table: Sequence[Run]
) -> list[tuple[str, list[Run]]]:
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


def shared_changes(run: Run) -> dict[str, Any]:
    """The changed settings of its whole table, but for a variant that the dataset's label gives."""
    changes = {k: v for k, v in run.changes.items() if not k.startswith(("method.", "annotation."))}
    if run.display["dataset"]["label"].endswith(f" {changes.get('dataset.variant')}"):
        changes.pop("dataset.variant", None)
    return changes


def _overrides(run: Run, level: Level) -> dict[str, Any]:
    if level == "dataset":
        return shared_changes(run)
    prefix = f"{level}."
    return {k.removeprefix(prefix): v for k, v in run.overrides.items() if k.startswith(prefix)}


def _label(run: Run, level: Level) -> str:
    label = run.method_label if level == "method" else run.display[level]["label"]
    if changes := _overrides(run, level):
        label += f" ({describe_overrides(changes)})"
    if level == "dataset":
        label += f", {run.conditions}"
    return label


def _distinct_label(run: Run, level: Level, table: Sequence[Run]) -> str:
    """A raised version or an edited YAML file is no override, so it is found by comparing."""
    label, ours = _label(run, level), dict(flatten(_settings(run, level)))
    keys: set[str] = set()
    for namesake in [other for other in table if _label(other, level) == label]:
        theirs = dict(flatten(_settings(namesake, level)))
        differing = {key for key in theirs | ours if theirs.get(key) != ours.get(key)}
        if level == "method" and namesake.settings["annotation"] != run.settings["annotation"]:
            shown = (run.display["method"], namesake.display["method"])  # one may predate a recipe
            expected = [f"{key}." for one in shown for key in one.get("by_annotation", ())]
            differing = {key for key in differing if not f"{key}.".startswith(tuple(expected))}
        keys |= differing
    if not keys:
        return label
    difference = describe_overrides({key: ours.get(key) for key in sorted(keys)})
    if len(difference) > LONGEST_DIFFERENCE:
        difference = settings_id(ours)[:6]
    return f"{label} [{difference}]"


def by_schedule(run: Run) -> list[Run]:
    """Table 5's run times every schedule, and each becomes a method. Any other run stays."""
    if run.study_name != "schedules" or "schedule_of" in run.settings["method"]:
        return [run]
    timed = run.study.get("levels", SCHEDULE_LABELS)
    return [_column(run, name, at) for at, name in enumerate(SCHEDULE_LABELS) if name in timed]


def _column(run: Run, schedule: str, position: int) -> Run:
    method, shown = run.settings["method"], run.display["method"]
    name, label = schedule, SCHEDULE_LABELS[schedule]
    if not in_paper(5, method["name"]):  # the paper times these schedules on one checkpoint
        name, label = f"{method['name']}.{schedule}", f"{label} on {shown['label']}"
        position += len(SCHEDULE_LABELS) * (1 + (shown["position"] or 0))
    metrics = {key: run.metrics[f"{schedule}.{key}"] for key in MEASURED if run.metrics}
    if metrics:
        metrics["speedup"] = run.metrics["chen.minutes"] / metrics["minutes"]
    declared = asdict(replace(run.declared, proposed=schedule == PAPERS_SCHEDULE))
    shown = shown | {"label": label, "position": position, "report": declared}
    return replace(
        run,
        settings=run.settings | {"method": method | {"name": name, "schedule_of": method["name"]}},
        display=run.display | {"method": shown},
        metrics=metrics,
    )
