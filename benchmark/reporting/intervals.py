"""Whether one row is better than another, from their differences seed by seed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from benchmark.reporting.table import Row

Verdict: TypeAlias = Literal["holds", "fails", "not enough runs"]
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    """Student's, for a mean. One value has no ends, and none has no mean."""

    n: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Interval":
        if len(values) < 2:
            return cls(len(values), *values)
        n, mean = len(values), statistics.fmean(values)
        reach = (
            float(stdtrit(n - 1, (1 + CONFIDENCE) / 2)) * statistics.stdev(values) / math.sqrt(n)
        )
        return cls(n, mean, mean - reach, mean + reach)

    def exp(self) -> "Interval":
        ends = (self.mean, self.low, self.high)
        return Interval(self.n, *(None if x is None else math.exp(x) for x in ends))

    def above(self, bar: float) -> Verdict:
        if self.low is not None and self.low > bar:
            return "holds"
        return "fails" if self.high is not None and self.high <= bar else "not enough runs"


def pairs(ours: Row | None, theirs: Row | None, metric: str) -> list[tuple[float, float]]:
    """The seeds that both have. At one seed they saw the same labels and sampled the same noise."""
    first, second = (
        {run.seed: run.metrics[metric] for run in row.runs if metric in run.metrics} if row else {}
        for row in (ours, theirs)
    )
    return [(first[seed], second[seed]) for seed in sorted(first.keys() & second.keys())]


def overall(verdicts: Sequence[Verdict]) -> Verdict:
    """Of a claim about all of them."""
    if "fails" in verdicts:
        return "fails"
    return "holds" if set(verdicts) == {"holds"} else "not enough runs"
