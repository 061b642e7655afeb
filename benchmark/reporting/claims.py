"""The paper's claims, each put to the results of its table's own cells, and laid out as tables."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from benchmark.files import csv_of
from benchmark.reporting.columns import METRICS, Metric
from benchmark.reporting.layout import NO_VALUE, Block, Field, Layout, Line, Style, plain
from benchmark.reporting.paper_numbers import in_paper, quotes
from benchmark.reporting.table import Group, Row, Table

Verdict: TypeAlias = Literal["holds", "fails", "not enough runs", "not testable here"]
CONFIDENCE = 0.95

ACCURACY_MARGIN = 0.5  # points that may be lost "without compromising accuracy"
CLAIMS = {
    "vanilla": "DELTA beats Vanilla and Naive on every metric",
    "robust": "DELTA beats the best noise-robust diffusion baseline",
    "classifier": "DELTA is the best classifier",
    "speed": "DELTA's noise levels classify faster, and no worse",
}

STYLES: dict[Verdict, Style] = {"holds": "holds", "fails": "fails", "not enough runs": "open"}
METHOD = (
    f"Each comparison is DELTA's gain with its {CONFIDENCE:.0%} t interval, paired by seed. It "
    "holds if the whole interval is in DELTA's favour, and fails if none of it is. Otherwise, or "
    "with fewer than two seeds, there are not enough runs to tell. No interval is widened for the "
    "number of comparisons. A claim holds only if all of its comparisons do. A verdict is about "
    "the profile named: only profile paper repeats the paper's experiment."
)
RIVALS = (
    "A comparison holds if it does against each rival, and fails if it does "
    "against one. Shown is the best of the rivals that decide it."
)
NOTES = {
    "vanilla": f"{RIVALS} The paper has only Vanilla, which plain training can beat.",
    "robust": f'{RIVALS} The paper says "competitive or superior"; this tests the second.',
    "classifier": RIVALS,
    "speed": (
        f"No worse means at most {ACCURACY_MARGIN} points lost. The paper's factor is not testable "
        "here, and does not enter the verdict: the paper does not say how many noise levels gave "
        "it, and ours follows from evaluation.noise_levels."
    ),
}
CLAIM_COLUMNS = [
    *("claim", "table", "annotation", "metric", "rival", "gain", "low", "high", "pairs"),
    *("must_exceed", "verdict", "quoted_gain"),
]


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
        quantile = float(stdtrit(n - 1, (1 + CONFIDENCE) / 2))
        reach = quantile * statistics.stdev(values) / math.sqrt(n)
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
    """Of a claim about all of them that can be tested."""
    if "fails" in verdicts:
        return "fails"
    return "holds" if set(verdicts) - {"not testable here"} == {"holds"} else "not enough runs"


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
                rows = [row for row in group.rows if _takes_part(number, row)]
                rows = list({row.name("method"): row for row in rows}.values())
                delta = next((row for row in rows if row.runs[0].declared.proposed), None)
                if delta is None or not (rivals := [row for row in rows if row is not delta]):
                    continue
                if claim == "speed":
                    found += _speed(table, group, delta, rivals[0])
                else:
                    found += _against_the_best(claim, number, table, group, delta, rivals)
    return found


def _takes_part(number: int, row: Row) -> bool:
    return in_paper(number, row.name("method")) or (number == 1 and row.runs[0].declared.control)


def _against_the_best(
    claim: str, number: int, table: Table, group: Group, delta: Row, rivals: Sequence[Row]
) -> Iterator[Finding]:
    """One rival that wins refutes the claim. To hold, it must hold against every one."""
    for metric in _claimed(number, delta):
        sign, name = -1 if metric.lower_is_better else 1, metric.name
        gains = [Interval.of([sign * (a - b) for a, b in pairs(delta, x, name)]) for x in rivals]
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
    about = "speed", table, group.label
    for metric, interval, quoted, bar in tests:
        yield Finding(*about, metric, chen.label, interval, interval.above(bar), quoted, bar)
    if factor:  # the ratio is that of two counts of noise levels, which we chose
        yield Finding(*about, speedup, chen.label, ratio, "not testable here", factor, factor)


def claim_summaries(found: Sequence[Finding]) -> list[Layout]:
    """One for each profile or other budget that was run."""
    layouts = []
    for conditions in dict.fromkeys(one.table.conditions for one in found):
        alike, lines = [one for one in found if one.table.conditions == conditions], []
        for claim, text in CLAIMS.items():
            if verdicts := [one.verdict for one in alike if one.claim == claim]:
                counts = [str(Counter(verdicts)[verdict]) for verdict in STYLES]
                lines.append([Field(text), _verdict(overall(verdicts)), *plain(*counts)])
        headings = plain("Claim", "Verdict", "Hold", "Fail", "Not enough runs")
        subject = ", ".join(dict.fromkeys(one.table.dataset for one in alike)) + conditions
        layouts.append(Layout("The paper's claims", subject, METHOD, 2, [Block([headings], lines)]))
    return layouts


def claim_details(found: Sequence[Finding]) -> list[Layout]:
    layouts = []
    headings = plain(
        "Labels", "Metric", "Against", "Verdict", "Gain", "Interval", "Pairs", "Quoted"
    )
    for claim, subject in dict.fromkeys((one.claim, one.table.subject) for one in found):
        lines: dict[str, list[Line]] = {}
        for one in [x for x in found if (x.claim, x.table.subject) == (claim, subject)]:
            block = lines.setdefault("" if claim == "classifier" else one.annotation, [])
            block.append(_line(one, named=claim == "classifier" or not block))
        caption = f"{NOTES[claim]} Quoted is the same gain in the paper's own tables.".strip()
        blocks = [Block([headings], block) for block in lines.values()]
        layouts.append(Layout(CLAIMS[claim], subject, caption, 4, blocks))
    return layouts


def _line(one: Finding, named: bool) -> Line:
    gain, metric = one.gain, one.metric
    sign, unit = ("", "x") if metric.name == "speedup" else ("+", "")

    def text(value: float | None) -> str:
        return NO_VALUE if value is None else metric.text(value, sign) + unit

    heading = f"{metric.heading} above {text(one.bar)}" if one.bar else metric.heading
    interval = NO_VALUE if gain.low is None else f"{text(gain.low)} to {text(gain.high)}"
    return [
        *plain(one.annotation if named else "", heading, one.rival or NO_VALUE),
        _verdict(one.verdict),
        *plain(text(gain.mean), interval, str(gain.n)),
        Field(text(one.quoted_gain), style="quoted"),
    ]


def _verdict(verdict: Verdict) -> Field:
    return Field(verdict, style=STYLES.get(verdict, "open"))


def claims_csv(found: Sequence[Finding]) -> str:
    """To six decimals: the last bits of a t quantile differ between libraries."""
    lines = []
    for one in found:
        numbers = (one.gain.mean, one.gain.low, one.gain.high, one.quoted_gain)
        mean, low, high, quoted = (None if x is None else round(x, 6) for x in numbers)
        about = one.claim, one.table.subject, one.annotation, one.metric.name, one.rival
        values = (*about, mean, low, high, one.gain.n, one.bar, one.verdict, quoted)
        lines.append(dict(zip(CLAIM_COLUMNS, values, strict=True)))
    return csv_of(CLAIM_COLUMNS, lines)
