"""The paper's claims, each put to the results of its table's own cells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmark.reporting.columns import METRICS, Metric
from benchmark.reporting.intervals import Interval, Verdict, overall, pairs
from benchmark.reporting.quoted import in_paper, quotes
from benchmark.reporting.table import Group, Row, Table

ACCURACY_MARGIN = 0.5  # points that may be lost "without compromising accuracy"
CLAIMS = {
    "vanilla": "DELTA beats Vanilla on every metric",
    "robust": "DELTA beats the best noise-robust diffusion baseline",
    "classifier": "DELTA is the best classifier",
    "speed": "DELTA's noise levels classify faster, and no worse",
}


@dataclass(frozen=True)
class Finding:
    claim: str
    table: Table
    annotation: str
    metric: Metric
    rival: str
    gain: Interval  # positive where DELTA is the better; for the speed-up, a ratio
    verdict: Verdict
    quoted_gain: float | None = None  # over the rival that is the best in the paper
    bar: float = 0.0  # that the gain must pass


def findings(tables: Mapping[int, Sequence[Table]]) -> list[Finding]:
    """`tables` hold the grids' own cells alone, by the paper's number."""
    found: list[Finding] = []
    for number, claim in {1: "vanilla", 2: "robust", 3: "classifier", 5: "speed"}.items():
        for table in tables.get(number, ()):
            for group in table.groups:
                rows = {row.name("method"): row for row in group.rows}
                rows = {name: row for name, row in rows.items() if in_paper(number, name)}
                if (delta := rows.pop("delta", None)) is None or not rows:
                    continue
                if claim == "speed":
                    found += _speed(table, group, delta, rows["chen"])
                else:
                    found += _against_the_best(claim, number, table, group, delta, [*rows.values()])
    return found


def _against_the_best(
    claim: str, number: int, table: Table, group: Group, delta: Row, rivals: Sequence[Row]
) -> Iterator[Finding]:
    """One rival that wins refutes the claim. To hold, it must hold against every one."""
    for metric in _claimed(number, delta):
        sign, name = -1 if metric.lower_is_better else 1, metric.name
        gains = [
            Interval.of([sign * (a - b) for a, b in pairs(delta, rival, name)]) for rival in rivals
        ]
        means = [math.inf if gain.mean is None else gain.mean for gain in gains]
        verdict = overall([gain.above(0) for gain in gains])
        deciding = [i for i, gain in enumerate(gains) if gain.n and gain.above(0) == verdict]
        best = min(deciding or range(len(rivals)), key=means.__getitem__)
        ours, *theirs = (quotes(number, row.runs[0]).get(name) for row in (delta, *rivals))
        quoted = [sign * (float(ours.value) - float(x.value)) for x in theirs if x and ours]
        rival = rivals[best].label if gains[best].n or not rivals[1:] else ""
        about = claim, table, group.label, metric, rival
        yield Finding(*about, gains[best], verdict, min(quoted, default=None))


def _claimed(number: int, delta: Row) -> list[Metric]:
    """The metrics that the paper has for the claim. Against Vanilla, Table 3's accuracy too."""
    names = {2: ("fid", "is"), 3: ("accuracy",)}.get(number) or (
        *("fid", "is", "density", "coverage", "cw_fid", "cw_density", "cw_coverage", "accuracy"),
    )
    metrics = [metric for metric in METRICS if metric.name in names]
    return [m.as_fid() for m in metrics] if delta.runs[0].extractor == "inception" else metrics


def _speed(table: Table, group: Group, delta: Row, chen: Row) -> Iterator[Finding]:
    speedup, accuracy = (m for name in ("speedup", "accuracy") for m in METRICS if m.name == name)
    ratio = Interval.of([math.log(b / a) for a, b in pairs(delta, chen, "minutes")]).exp()
    gain = Interval.of([a - b for a, b in pairs(delta, chen, "accuracy")])
    ours, theirs = (quotes(5, row.runs[0]) for row in (delta, chen))
    factor = float(ours["speedup"].value) if ours else None
    points = float(ours["accuracy"].value) - float(theirs["accuracy"].value) if ours else None
    tests = [(speedup, ratio, factor, 1.0), (accuracy, gain, points, -ACCURACY_MARGIN)]
    tests += [(speedup, ratio, factor, factor)] if factor else []
    for metric, interval, quoted, bar in tests:
        about = "speed", table, group.label, metric, chen.label
        yield Finding(*about, interval, interval.above(bar), quoted, bar)
