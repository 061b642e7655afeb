"""Sorting runs into tables, before any format: rows, labels, means, spreads and best marks."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypeAlias

from benchmark.config.cell import settings_id
from benchmark.config.settings import flatten
from benchmark.reporting.columns import (
    NEEDED_IN_A_SPACE,
    OF_SAMPLES,
    OVER_TYPICAL,
    Metric,
    chosen_metrics,
    headed_for,
)
from benchmark.reporting.paper_numbers import in_paper, quotes
from benchmark.reporting.results import Run, brief_overrides, describe_overrides, grouped

Level: TypeAlias = Literal["dataset", "annotation", "method"]
LONGEST_DIFFERENCE_CHARACTERS = 60  # A label shows a longer one as a hash.
CONTROL = "Control"
CONTROLS = {  # The keys are a protocol's.
    "real_images": "Real images",
    "rendered_real": "Real features, rendered",
    "gaussian": "Gaussian",
}

SCHEDULE_LABELS = {"chen": "Chen et al.", "delta": "DELTA", "adaptive": "Adaptive"}
PAPERS_SCHEDULE = "delta"
MEASURED = ("minutes", "network_calls", "accuracy")


@dataclass(frozen=True)
class Entry:
    mean: float
    std: float | None  # This is the sample standard deviation, which one seed does not have.
    n: int
    best: bool = False


@dataclass(frozen=True)
class Row:
    """One method on one annotation, over seeds. A control's row has its key in `control`."""

    annotation: str
    label: str
    runs: list[Run]
    entries: dict[str, Entry]
    control: str = ""

    @property
    def done(self) -> list[Run]:
        return [run for run in self.runs if run.state == "done"]

    @property
    def run(self) -> Run:
        """Its runs differ only in the seed, so the first one speaks for all."""
        return self.runs[0]

    def mean(self, metric: str) -> float:
        return self.entries[metric].mean

    def difference(self, metric: str, paper: int | None) -> float | None:
        """Return our mean less that of the paper's table, if the two can be compared."""
        quote = quotes(paper, self.run).get(metric)
        if quote and metric in self.entries and self.run.repeats_the_paper:
            return self.mean(metric) - float(quote.value)
        return None

    @property
    def count(self) -> str:
        """This reads '3', or '2 (1 failed)'."""
        others = Counter(run.state for run in self.runs if run.state != "done")
        note = ", ".join(f"{count} {state}" for state, count in sorted(others.items()))
        return f"{len(self.done)} ({note})" if note else str(len(self.done))


@dataclass(frozen=True)
class Table:
    """Runs that share a dataset, a budget and an evaluation, and so can be compared."""

    name: str
    subject: str  # This names the dataset, the profile and the features.
    metrics: list[Metric]
    rows: list[Row]

    @property
    def groups(self) -> dict[str, list[Row]]:
        return grouped(self.rows, lambda row: row.annotation)

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def run(self) -> Run:
        """The first run speaks for all in what they share."""
        return self.rows[0].run

    @property
    def metric_names(self) -> set[str]:
        return {metric.name for metric in self.metrics}

    @property
    def controls(self) -> list[Row]:
        """Controls are scored as samples are. They are no methods, so they are never ranked."""
        having = {key: [run for run in self.runs if key in run.protocol] for key in CONTROLS}
        needed = OVER_TYPICAL & self.metric_names
        return [_control(key, runs) for key, runs in having.items() if runs and needed]

    @property
    def dataset(self) -> str:
        return self.run.display["dataset"]["label"]

    @property
    def conditions(self) -> str:
        return self.subject.removeprefix(self.dataset)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}"


def build_tables(
    runs: Sequence[Run], title: str, only: Sequence[str] = (), exactly: bool = False
) -> list[Table]:
    """Unless the metrics are wanted `exactly`, those that they cannot be read without join them."""
    runs = [one for run in {x.id: x for x in runs}.values() for one in _by_schedule(run)]
    tables = []
    for subject, shared in _split(runs, "dataset", runs):
        table = Table(title, subject, _metrics(shared, only, exactly), [])
        for annotation, members in _split(shared, "annotation", shared):
            rows = [
                Row(annotation, method, seeds, _entries([run.metrics for run in seeds]))
                for method, seeds in _split(members, "method", shared)
            ]
            _mark_best(rows, table.metrics)
            table.rows.extend(rows)
        tables.append(table)
    return tables


def foremost(tables: Sequence[Table]) -> list[Table]:
    """Return the tables of the one profile and protocol that says the most about the paper."""

    def rank(alike: list[Table]) -> tuple[int, ...]:
        run, done = alike[0].run, sum(bool(row.done) for table in alike for row in table.rows)
        return done > 0, run.strength > 0, not run.table_changes, run.strength, done

    return max(grouped(tables, lambda table: table.conditions).values(), key=rank, default=[])


def _metrics(runs: Sequence[Run], only: Sequence[str], exactly: bool) -> list[Metric]:
    if not exactly and runs[0].scored_in_space and OF_SAMPLES.intersection(only):
        only = [*only, *NEEDED_IN_A_SPACE]
    measured = {name for run in runs for name in run.metrics}
    return headed_for(runs[0].extractor, measured & {x.name for x in chosen_metrics(only)})


def _control(key: str, runs: Sequence[Run]) -> Row:
    """Each method's result repeats the scores, so each seed counts once."""
    seeds = list({run.seed: run.protocol for run in reversed(runs)}.values())
    judged = {"consistency": seeds[-1].get("judge_accuracy")} if key == "real_images" else {}
    scores = _entries([judged | protocol[key] for protocol in seeds])
    entries = {name: replace(x, std=None) for name, x in scores.items() if name in OF_SAMPLES}
    return Row(CONTROL, CONTROLS[key], list(runs[:1]), entries, key)


def _entries(seeds: Sequence[dict[str, Any]]) -> dict[str, Entry]:
    """Average each metric over the seeds that have it."""
    entries = {}
    for name in {name for scores in seeds for name in scores}:
        if values := [scores[name] for scores in seeds if scores.get(name) is not None]:
            std = statistics.stdev(values) if values[1:] else None
            entries[name] = Entry(statistics.fmean(values), std, len(values))
    return entries


def _mark_best(rows: list[Row], metrics: list[Metric]) -> None:
    """A pretrained method is never ranked with one that trains from nothing."""
    rows = [row for row in rows if not row.run.pretrained] or rows
    for metric in [metric for metric in metrics if metric.name != "labels_before"]:
        rivals = [row.entries for row in rows if metric.name in row.entries]
        shown = [round(rival[metric.name].mean, metric.decimals) for rival in rivals]
        if len(rivals) > 1:
            best = min(shown) if metric.lower_is_better else max(shown)
            for rival, value in zip(rivals, shown, strict=True):
                rival[metric.name] = replace(rival[metric.name], best=value == best)


def _split(runs: Iterable[Run], level: Level, table: Sequence[Run]) -> list[tuple[str, list[Run]]]:
    """Group, label and order the runs by their settings at `level`.

    Different settings never share a label anywhere in `table`.
    """
    parts = grouped(sorted(runs, key=lambda x: x.seed), lambda x: settings_id(_settings(x, level)))
    labelled = [(_distinct_label(part[0], level, table), part) for part in parts.values()]

    def order(item: tuple[str, list[Run]]) -> tuple[float, str, bool, str]:
        label, (run, *_) = item
        shown = run.display[level]
        position = math.inf if shown["position"] is None else shown["position"]
        return position, shown["label"], bool(_overrides(run, level)), label

    return sorted(labelled, key=order)


def _settings(run: Run, level: Level) -> dict[str, Any]:
    """Every setting that is neither the annotation's nor the method's counts as the dataset's."""
    if level == "annotation":
        return run.settings[level]
    if level == "method":
        return run.settings[level] | {key: run.settings[key] for key in run.table_budget}
    shared = {k: v for k, v in run.settings.items() if k not in ("seed", "annotation", "method")}
    return shared | run.table_budget


def _overrides(run: Run, level: Level) -> dict[str, Any]:
    return run.table_changes if level == "dataset" else run.changes_to(level)


def _label(run: Run, level: Level, table: Sequence[Run]) -> str:
    label = run.method_label if level == "method" else run.display[level]["label"]
    if level == "dataset" and run.subset:
        # A subset takes its dataset's place in a table, unless the whole of it was run too.
        whole = {(x.name("dataset"), x.conditions) for x in table if not x.subset}
        label += " (subset)" if (run.name("dataset"), run.conditions) in whole else ""
    if changes := _overrides(run, level):
        label += f" ({brief_overrides(changes)})"
    if level == "dataset":
        label += f", {run.conditions}"
    return label


def _distinct_label(run: Run, level: Level, table: Sequence[Run]) -> str:
    """A raised version or an edited YAML file is no override, so it is found by comparing."""
    label, ours = _label(run, level, table), dict(flatten(_settings(run, level)))
    keys: set[str] = set()
    for namesake in [other for other in table if _label(other, level, table) == label]:
        theirs = dict(flatten(_settings(namesake, level)))
        differing = {key for key in theirs | ours if theirs.get(key) != ours.get(key)}
        if "version" in differing:  # It says more than the defaults that changed with it.
            differing = {"version"}
        if level == "method" and namesake.settings["annotation"] != run.settings["annotation"]:
            shown = (run.display["method"], namesake.display["method"])
            expected = [f"{key}." for one in shown for key in one.get("by_annotation", ())]
            differing = {key for key in differing if not f"{key}.".startswith(tuple(expected))}
        keys |= differing
    if not keys:
        return label
    values = {key: ours.get(key) for key in sorted(keys)}
    difference = describe_overrides(values)
    if len(difference) > LONGEST_DIFFERENCE_CHARACTERS or difference != brief_overrides(values):
        difference = settings_id(ours)[:6]
    return f"{label} [{difference}]"


def _by_schedule(run: Run) -> list[Run]:
    """Table 5's run times every schedule, and each becomes a method. Any other run stays."""
    if run.study_name != "schedules" or "schedule_of" in run.settings["method"]:
        return [run]
    timed = run.study.get("levels", SCHEDULE_LABELS)
    return [_column(run, name, at) for at, name in enumerate(SCHEDULE_LABELS) if name in timed]


def _column(run: Run, schedule: str, position: int) -> Run:
    method, shown = run.settings["method"], run.display["method"]
    name, label = schedule, SCHEDULE_LABELS[schedule]
    if not in_paper(5, method["name"]):  # The paper times the schedules on DELTA alone.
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
