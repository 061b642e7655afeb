"""What a table holds, before any format: rows, means, spreads, best marks and a caption."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmark.reporting.caption import sentences
from benchmark.reporting.columns import Metric, chosen_metrics
from benchmark.reporting.labels import split
from benchmark.reporting.results import Run, tidy
from benchmark.reporting.schedules import by_schedule

DECIMALS = 2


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
    for subject, shared in split(runs, "dataset", runs):
        measured = {name for run in shared for name in run.metrics}
        metrics = [metric for metric in chosen_metrics(only) if metric.name in measured]
        if shared[0].extractor == "inception":  # no other features' distance is called FID
            metrics = [metric.as_fid() for metric in metrics]
        groups = []
        for annotation, members in split(shared, "annotation", shared):
            rows = [
                Row(method, seeds, dict(entries[seeds[0].id_without("seed")]))
                for method, seeds in split(members, "method", shared)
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
