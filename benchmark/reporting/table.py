"""What a table holds, before any format: rows, means, spreads, best marks and a caption."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmark.errors import unknown
from benchmark.reporting.results import Run, describe_overrides, tidy

DECIMALS = 2


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str
    short: str  # for a terminal
    lower_is_better: bool = False


METRICS = (
    Metric("fid", "FD", "FD", lower_is_better=True),
    Metric("is", "IS", "IS"),
    Metric("density", "Density", "Dens"),
    Metric("coverage", "Coverage", "Cover"),
    Metric("cw_fid", "CW-FD", "CW-\nFD", lower_is_better=True),
    Metric("cw_density", "CW-Density", "CW-\nDens"),
    Metric("cw_coverage", "CW-Coverage", "CW-\nCover"),
    Metric("consistency", "Consistency", "Cons"),
    Metric("accuracy", "Accuracy", "Acc"),
)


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

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}"


def build_tables(runs: Sequence[Run], title: str, only: Sequence[str] = ()) -> list[Table]:
    for name in only:
        if name not in (names := [metric.name for metric in METRICS]):
            raise unknown("metric", name, names)
    statistics = (
        tidy(runs).groupby(["settings_id", "metric"])["value"].agg(["mean", "std", "count"])
    )
    entries: dict[str, dict[str, Entry]] = defaultdict(dict)
    for line in statistics.reset_index().to_dict("records"):
        std = None if math.isnan(line["std"]) else line["std"]
        entries[line["settings_id"]][line["metric"]] = Entry(line["mean"], std, line["count"])

    tables = []
    for label, shared in _split(
        runs, "dataset", lambda r: r.id_without("seed", "method", "annotation")
    ):
        measured = {name for run in shared for name in run.metrics}
        metrics = [m for m in METRICS if m.name in measured and (not only or m.name in only)]
        if shared[0].extractor == "inception":  # no other features' distance is called FID
            metrics = [_as_fid(metric) for metric in metrics]
        groups = [
            Group(annotation, _rows(members, entries, metrics))
            for annotation, members in _split(
                shared, "annotation", lambda r: r.id_without("seed", "method")
            )
        ]
        tables.append(Table(title, label, _caption(shared, metrics), metrics, groups))
    return tables


def _as_fid(metric: Metric) -> Metric:
    heading, short = (text.replace("FD", "FID") for text in (metric.heading, metric.short))
    return replace(metric, heading=heading, short=short)


def _rows(
    runs: list[Run], entries: dict[str, dict[str, Entry]], metrics: list[Metric]
) -> list[Row]:
    rows = [
        Row(label, seeds, dict(entries.get(seeds[0].id_without("seed"), {})))
        for label, seeds in _split(runs, "method", lambda run: run.id_without("seed"))
    ]
    for metric in metrics:
        rivals = [row.entries for row in rows if metric.name in row.entries]
        shown = [round(rival[metric.name].mean, DECIMALS) for rival in rivals]
        if len(rivals) > 1:
            best = min(shown) if metric.lower_is_better else max(shown)
            for rival, value in zip(rivals, shown, strict=True):
                rival[metric.name] = replace(rival[metric.name], best=value == best)
    return rows


def _split(
    runs: Iterable[Run], level: str, key: Callable[[Run], str]
) -> list[tuple[str, list[Run]]]:
    """Runs by `key`, labelled and in table order. Different settings never share a label."""
    parts: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.seed):
        parts[key(run)].append(run)
    labels = {part_id: _label(part[0], level) for part_id, part in parts.items()}
    uses = Counter(labels.values())
    labels = {i: f"{text} [{i[:6]}]" if uses[text] > 1 else text for i, text in labels.items()}

    def order(part_id: str) -> tuple[float, str]:
        position = parts[part_id][0].display[level]["position"]
        return math.inf if position is None else position, labels[part_id]

    return [(labels[part_id], parts[part_id]) for part_id in sorted(parts, key=order)]


def _label(run: Run, level: str) -> str:
    """An override shows on its annotation or method. All others show on the table's dataset."""
    changes: dict[str, Any]
    if level == "dataset":
        changes = {
            k: v for k, v in run.overrides.items() if not k.startswith(("method.", "annotation."))
        }
    else:
        prefix = f"{level}."
        changes = {
            k.removeprefix(prefix): v for k, v in run.overrides.items() if k.startswith(prefix)
        }
    label = run.display[level]["label"]
    label += f" ({describe_overrides(changes)})" if changes else ""
    return (
        f"{label}, profile {run.profile}, {run.extractor} features" if level == "dataset" else label
    )


def _caption(runs: list[Run], metrics: list[Metric]) -> str:
    s = runs[0].settings
    p = {key: value for run in runs for key, value in run.protocol.items()}
    names = {metric.name for metric in metrics}
    side = s["resolution"]
    parts = [f"{side}x{side} images, {s['steps']:,} steps of {s['batch_size']}."]
    if names - {"accuracy"}:
        parts.append(
            f"{p['samples']:,} samples against {p['reference_images']:,} {p['reference']} images, "
            f"k={p['k']}. CW is the mean over classes."
        )
        if runs[0].extractor != "inception":
            parts.append("FD (Frechet distance) and IS are not Inception's, unlike the paper's.")
        if len({run.protocol.get("extractor_sha256") for run in runs} - {None}) > 1:
            parts.append("WARNING: these runs were scored with different copies of the extractor.")
    if "consistency" in names:
        parts.append(
            "Consistency is the share of samples that a clean-label classifier "
            f"({p['judge_accuracy']:.1f}% accurate) gives the requested class."
        )
    if "accuracy" in names:
        parts.append(f"Accuracy is on {p['accuracy_images']:,} {p['split']} images.")
    parts.append("Means over n seeds, with the sample standard deviation if n > 1.")
    return " ".join(parts)
