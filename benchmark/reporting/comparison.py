"""Comparing methods, paired by seed: gains with their intervals, and ranks."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from benchmark.reporting.columns import Metric
from benchmark.reporting.table import Row, Table

Outcome: TypeAlias = Literal[
    "better", "no worse", "no clear difference", "worse", "not enough runs", "not testable here"
]
CONFIDENCE = 0.95
NEGLIGIBLE = 0.005  # This is a share of the rival's score.
MOST_SEEDS = 100


def _reach(n: int, among: int) -> float:
    """Return an interval's half width, in standard deviations of its n values."""
    return float(stdtrit(n - 1, 1 - (1 - CONFIDENCE) / (2 * among))) / math.sqrt(n)


@dataclass(frozen=True)
class Interval:
    """Student's interval for a mean. One value gives no ends, and none gives no mean."""

    n: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float], among: int = 1) -> "Interval":
        """It is widened for being one `among` so many (Bonferroni)."""
        if len(values) < 2:
            return cls(len(values), *values)
        n, mean = len(values), statistics.fmean(values)
        reach = _reach(n, among) * statistics.stdev(values)
        return cls(n, mean, mean - reach, mean + reach)

    def exp(self) -> "Interval":
        ends = (self.mean, self.low, self.high)
        return Interval(self.n, *(None if x is None else math.exp(x) for x in ends))

    def above(self, bar: float, negligible: float = 0.0) -> Outcome:
        if self.mean is None or self.low is None or self.high is None:
            return "not enough runs"
        if self.low <= bar <= self.high or abs(self.mean - bar) < negligible:
            return "no clear difference"
        return "better" if self.mean > bar else "worse"


def pairs(ours: Row, theirs: Row, metric: str) -> list[tuple[float, float]]:
    """Pair the scores by seed. At one seed, both saw the same labels and sampled the same noise."""
    first, second = (
        {run.seed: run.metrics[metric] for run in row.runs if metric in run.metrics}
        for row in (ours, theirs)
    )
    return [(first[seed], second[seed]) for seed in sorted(first.keys() & second.keys())]


@dataclass(frozen=True)
class Gain:
    """Each seed's gain is positive where our method is the better. `scale` is the rival's score."""

    by_seed: list[float]
    scale: float

    @classmethod
    def of(cls, ours: Row, rival: Row, metric: Metric) -> "Gain":
        sign, scores = -1 if metric.lower_is_better else 1, pairs(ours, rival, metric.name)
        scale = statistics.fmean(abs(theirs) for _, theirs in scores) if scores else 0
        return cls([sign * (first - second) for first, second in scores], scale)

    def interval(self, among: int = 1) -> Interval:
        return Interval.of(self.by_seed, among)

    def outcome(self, among: int = 1) -> Outcome:
        return self.interval(among).above(0, NEGLIGIBLE * self.scale)

    def further_seeds(self, among: int) -> int | None:
        """Count the seeds that would decide it, if the mean and the spread stayed as they are."""
        n, mean = len(self.by_seed), abs(statistics.fmean(self.by_seed))
        if n < 2 or mean < NEGLIGIBLE * self.scale:
            return None
        spread = statistics.stdev(self.by_seed)
        enough = (x for x in range(n + 1, MOST_SEEDS + 1) if _reach(x, among) * spread < mean)
        return next((total - n for total in enough), None)


@dataclass(frozen=True)
class Comparison:
    """One method against its best rival, on one metric and one set of labels."""

    table: Table
    metric: Metric
    ours: Row
    rival: Row
    gain: Gain
    among: int  # The interval is corrected for this many comparisons.

    @property
    def outcome(self) -> Outcome:
        return self.gain.outcome(self.among)


def peers(ours: Row, rows: Iterable[Row]) -> list[Row]:
    """A method that trains from nothing is never ranked with a pretrained one."""
    return [row for row in rows if ours.run.pretrained or not row.run.pretrained]


def comparisons(tables: Sequence[Table], method: str) -> list[Comparison]:
    """Compare the method with the best of the others, in each cell that they share.

    The best rival is partly the luckiest, so a loss is corrected for the choice among them too.
    """
    found = []
    for table in tables:
        for rows in table.groups.values():
            if (ours := row_of(rows, method)) is None:
                continue
            for metric in table.metrics:
                rivals = [x for x in peers(ours, rows) if x.run.name("method") != method]
                gains = [(x, gain) for x in rivals if (gain := Gain.of(ours, x, metric)).by_seed]
                if gains:
                    rival, gain = min(gains, key=lambda pair: statistics.fmean(pair[1].by_seed))
                    choices = len(gains) if sum(gain.by_seed) < 0 else 1
                    found.append(Comparison(table, metric, ours, rival, gain, choices))
    return [replace(one, among=one.among * len(found)) for one in found]


def row_of(rows: Iterable[Row], method: str) -> Row | None:
    """Of a method's rows, take the latest version with the fewest changed settings."""

    def plainness(row: Row) -> tuple[int, int]:
        return -len(row.run.changes_to("method")), row.run.settings["method"].get("version", 0)

    return max((x for x in rows if x.run.name("method") == method), key=plainness, default=None)


def mean_ranks(cells: Sequence[Sequence[Row]], metric: Metric) -> dict[str, float]:
    """Rank the methods that have the metric in every cell, by label. Ties share their ranks.

    A rank among other rivals, or on easier cells, would mean something else.
    """
    sign = 1 if metric.lower_is_better else -1
    scores = [
        {x.label: sign * round(x.mean(metric.name), 9) for x in rows if metric.name in x.entries}
        for rows in cells
    ]
    everywhere = [label for label in (scores or [{}])[0] if all(label in x for x in scores)]

    def rank(label: str, cell: dict[str, float]) -> float:
        return 0.5 + sum((cell[x] < cell[label]) + (cell[x] == cell[label]) / 2 for x in everywhere)

    return {x: statistics.fmean(rank(x, cell) for cell in scores) for x in everywhere}
