"""The paper's claims, each put to the results of its table's own cells, and laid out as tables."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from scipy.special import stdtrit

from benchmark.reporting.columns import Metric, chosen_metrics
from benchmark.reporting.layout import NO_VALUE, Block, Field, Layout, Line, Style, plain
from benchmark.reporting.paper_numbers import in_paper, quotes
from benchmark.reporting.results import SMOKE_TEST, grouped
from benchmark.reporting.table import Group, Row, Table
from benchmark.support.files import csv_of

Outcome: TypeAlias = Literal[
    "better", "no worse", "no clear difference", "worse", "not enough runs", "not testable here"
]
CONFIDENCE = 0.95
NEGLIGIBLE = 0.005  # This is a share of the rival's score.
ACCURACY_MARGIN = 0.5  # This many points may be lost "without compromising accuracy".
CLAIMS = {
    "vanilla": "DELTA beats Vanilla and Naive",
    "robust": "DELTA beats the best noise-robust diffusion baseline",
    "classifier": "DELTA is the best classifier",
    "speed": "DELTA's noise levels classify faster, and no worse",
}

CLAIMED = {  # These are each table's metrics in the paper. Table 1 also gets Table 3's accuracy.
    1: ("fid", "is", "density", "coverage", "cw_fid", "cw_density", "cw_coverage", "accuracy"),
    2: ("fid", "is"),
    3: ("accuracy",),
}
BESIDE_FD = ("density", "coverage", "cw_fid")  # In an encoder's features, FD alone misleads.

STYLES: dict[str, Style] = {
    **dict.fromkeys(["better", "no worse", "holds", "mostly holds"], "holds"),
    **dict.fromkeys(["worse", "fails", "mostly fails"], "fails"),
    **dict.fromkeys(["not enough runs", "not testable here"], "open"),
}
COUNTED: dict[str, tuple[Outcome, ...]] = {
    "As claimed": ("better", "no worse"),
    "No clear difference": ("no clear difference",),
    "Worse": ("worse",),
    "Not enough runs": ("not enough runs",),
}
LEAST_FAVOURABLE = ("worse", "not enough runs", "no clear difference", "better")
METHOD = (
    f"A comparison is one metric on one set of labels: DELTA's gain, with its {CONFIDENCE:.0%} t "
    "interval, paired by seed. There is no clear difference if the interval includes zero, or if "
    f"the gain is under {NEGLIGIBLE:.1%} of the rival's score. One seed gives no interval, and "
    "none is widened for the number of comparisons. A claim holds or fails if all of its "
    "comparisons say so, and mostly if more than half do. A verdict is about the profile named: "
    "only profile paper repeats the paper's experiment."
)
RIVALS = (
    "DELTA is better if it beats each rival, and worse if one beats it. Shown is the best of the "
    "rivals that decide it."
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
    """Student's interval for a mean. One value gives no ends, and none gives no mean."""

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


def counts(outcomes: Sequence[Outcome]) -> list[int]:
    """Count the outcomes, in the order of COUNTED."""
    return [sum(one in alike for one in outcomes) for alike in COUNTED.values()]


def overall(verdicts: Sequence[Outcome]) -> str:
    """Judge a claim in proportion to how many of its comparisons support it."""
    good, unclear, bad, untested = counts(verdicts)
    total = good + unclear + bad + untested
    for count, word in ((good, "holds"), (bad, "fails")):
        if 2 * count > total:
            return word if count == total else f"mostly {word}"
    if 2 * untested >= total:
        return "not enough runs"
    if good:
        return "mixed" if bad else "partly holds"
    return "not supported" if bad else "no clear difference"


@dataclass(frozen=True)
class Contest:
    """DELTA and its rivals on one set of labels, as the paper's table `number` names them."""

    number: int
    table: Table
    group: Group
    delta: Row
    rivals: list[Row]


@dataclass(frozen=True)
class Finding:
    """One comparison. Its gain is positive where DELTA is the better, and must pass `bar`.

    A speed-up's gain is a ratio. `quoted_gain` is over the rival that is the best in the paper.
    """

    claim: str
    table: Table
    annotation: str
    metric: Metric
    rival: str
    gain: Interval
    verdict: Outcome
    quoted_gain: float | None = None
    bar: float = 0.0


def findings(tables: Mapping[int, Sequence[Table]]) -> list[Finding]:
    """`tables` hold the grids' own cells alone, by the paper's number. A smoke test has none."""
    found: list[Finding] = []
    for number, claim in {1: "vanilla", 2: "robust", 3: "classifier", 5: "speed"}.items():
        begun = [table for table in tables.get(number, ()) if table.metrics]
        evidence = [table for table in begun if table.run.profile != SMOKE_TEST]
        for contest in contests(number, evidence):
            found += _speed(contest) if claim == "speed" else against_the_best(claim, contest)
    return sorted(found, key=lambda one: -one.table.run.strength)


def contests(number: int, tables: Sequence[Table]) -> Iterator[Contest]:
    for table in tables:
        for group in table.groups:
            rows = [row for row in group.rows if _takes_part(number, row)]
            rows = list({row.run.name("method"): row for row in rows}.values())
            delta = next((row for row in rows if row.run.declared.proposed), None)
            if delta and (rivals := [row for row in rows if row is not delta]):
                yield Contest(number, table, group, delta, rivals)


def _takes_part(number: int, row: Row) -> bool:
    return in_paper(number, row.run.name("method")) or (number == 1 and row.run.declared.control)


def against_the_best(claim: str, contest: Contest) -> Iterator[Finding]:
    delta, rivals = contest.delta, contest.rivals
    names = CLAIMED[contest.number]
    names += BESIDE_FD if delta.run.space and "fid" in names else ()
    for metric in [metric for metric in contest.table.metrics if metric.name in names]:
        rival, gain, outcome = _deciding([(x, *_gain(delta, x, metric)) for x in rivals])
        label = rival.label if gain.n or not rivals[1:] else ""
        about = claim, contest.table, contest.group.label, metric, label
        yield Finding(*about, gain, outcome, _quoted_gain(contest, metric))


def _gain(delta: Row, rival: Row, metric: Metric) -> tuple[Interval, Outcome]:
    sign, scores = -1 if metric.lower_is_better else 1, pairs(delta, rival, metric.name)
    gain = Interval.of([sign * (ours - theirs) for ours, theirs in scores])
    scale = statistics.fmean(abs(theirs) for _, theirs in scores) if scores else 0
    return gain, gain.above(0, NEGLIGIBLE * scale)


def _deciding(each: Sequence[tuple[Row, Interval, Outcome]]) -> tuple[Row, Interval, Outcome]:
    """The outcome is the least favourable one, and the rival the best of those that have it."""
    outcome = min((x for *_, x in each), key=LEAST_FAVOURABLE.index)
    run = [one for one in each if one[1].n]
    deciding = [one for one in run if one[2] == outcome] or run or each
    rival, gain, _ = min(deciding, key=lambda one: one[1].mean or 0)
    return rival, gain, outcome


def _quoted_gain(contest: Contest, metric: Metric) -> float | None:
    """A distance between features has another scale than the paper's, so its gain has none."""
    if contest.delta.run.space and metric.name != "accuracy":
        return None
    sign, rows = -1 if metric.lower_is_better else 1, (contest.delta, *contest.rivals)
    ours, *theirs = (quotes(contest.number, row.run).get(metric.name) for row in rows)
    gains = [sign * (float(ours.value) - float(x.value)) for x in theirs if x and ours]
    return min(gains, default=None)


def _speed(contest: Contest) -> Iterator[Finding]:
    delta, chen = contest.delta, contest.rivals[0]
    accuracy, speedup = chosen_metrics(["accuracy", "speedup"])
    ratio = Interval.of([math.log(b / a) for a, b in pairs(delta, chen, "minutes")]).exp()
    gain = Interval.of([a - b for a, b in pairs(delta, chen, "accuracy")])
    ours, theirs = (quotes(5, row.run) for row in (delta, chen))
    factor = float(ours["speedup"].value) if ours else None
    points = float(ours["accuracy"].value) - float(theirs["accuracy"].value) if ours else None
    about, kept = ("speed", contest.table, contest.group.label), gain.above(-ACCURACY_MARGIN)
    yield Finding(*about, speedup, chen.label, ratio, ratio.above(1), factor, 1.0)
    kept = "no worse" if kept == "better" else kept
    yield Finding(*about, accuracy, chen.label, gain, kept, points, -ACCURACY_MARGIN)
    if factor:  # Our ratio is that of two counts of noise levels, which we chose.
        yield Finding(*about, speedup, chen.label, ratio, "not testable here", factor, factor)


def claim_summaries(found: Sequence[Finding]) -> list[Layout]:
    """Lay out a summary for each profile or other budget that was run."""
    layouts = []
    for conditions, alike in grouped(found, lambda one: one.table.conditions).items():
        lines = []
        for claim, text in CLAIMS.items():
            if verdicts := [one.verdict for one in alike if one.claim == claim]:
                numbers = plain(*map(str, counts(verdicts)))
                lines.append([Field(text), _verdict(overall(verdicts)), *numbers])
        headings = plain("Claim", "Verdict", *COUNTED)
        subject = ", ".join(dict.fromkeys(one.table.dataset for one in alike)) + conditions
        layouts.append(Layout("The paper's claims", subject, METHOD, 2, [Block([headings], lines)]))
    return layouts


def claim_details(found: Sequence[Finding]) -> list[Layout]:
    layouts = []
    headings = plain(
        "Labels", "Metric", "Against", "Outcome", "Gain", "Interval", "Pairs", "Quoted"
    )
    for (claim, subject), alike in grouped(found, lambda x: (x.claim, x.table.subject)).items():
        if claim == "classifier":  # It has one line for each annotation.
            lines = [[_line(one, named=True) for one in alike]]
        else:
            parts = grouped(alike, lambda one: one.annotation).values()
            lines = [[_line(one, named=one is part[0]) for one in part] for part in parts]
        caption = f"{NOTES[claim]} Quoted is the same gain in the paper's own tables."
        blocks = [Block([headings], block) for block in lines]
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


def _verdict(verdict: str) -> Field:
    return Field(verdict, style=STYLES.get(verdict, ""))


def claims_csv(found: Sequence[Finding]) -> str:
    """Round to six decimals, since the last bits of a t quantile differ between libraries."""
    lines = []
    for one in found:
        numbers = (one.gain.mean, one.gain.low, one.gain.high, one.quoted_gain)
        mean, low, high, quoted = (None if x is None else round(x, 6) for x in numbers)
        about = one.claim, one.table.subject, one.annotation, one.metric.name, one.rival
        values = (*about, mean, low, high, one.gain.n, one.bar, one.verdict, quoted)
        lines.append(dict(zip(CLAIM_COLUMNS, values, strict=True)))
    return csv_of(CLAIM_COLUMNS, lines)
