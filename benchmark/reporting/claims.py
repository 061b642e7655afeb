"""The paper's claims, each put to the results of its table's own cells, and laid out as tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from benchmark.reporting.columns import Metric, chosen_metrics
from benchmark.reporting.comparison import CONFIDENCE, NEGLIGIBLE, Gain, Interval, Outcome, pairs
from benchmark.reporting.layout import NO_VALUE, Block, Field, Layout, Line, Style, plain
from benchmark.reporting.paper_numbers import in_paper, quotes
from benchmark.reporting.results import SMOKE_TEST, grouped
from benchmark.reporting.table import Row, Table
from benchmark.support.files import csv_of

ACCURACY_MARGIN = 0.5  # This many points may be lost "without compromising accuracy".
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
SPEED = (
    f"No worse means at most {ACCURACY_MARGIN} points lost. The paper's factor is not testable "
    "here, and does not enter the verdict: the paper does not say how many noise levels gave "
    "it, and ours follows from evaluation.noise_levels."
)
CLAIM_COLUMNS = [
    *("claim", "table", "annotation", "metric", "rival", "gain", "low", "high", "pairs"),
    *("must_exceed", "verdict", "quoted_gain"),
]


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    note: str
    metrics: tuple[str, ...] = ()


CLAIMS = {  # The keys are the numbers of the paper's tables. Table 1 also gets Table 3's accuracy.
    1: Claim(
        "vanilla",
        "DELTA beats Vanilla and Naive",
        f"{RIVALS} The paper has only Vanilla, which plain training can beat.",
        ("fid", "is", "density", "coverage", "cw_fid", "cw_density", "cw_coverage", "accuracy"),
    ),
    2: Claim(
        "robust",
        "DELTA beats the best noise-robust diffusion baseline",
        f'{RIVALS} The paper says "competitive or superior"; this tests the second.',
        ("fid", "is"),
    ),
    3: Claim("classifier", "DELTA is the best classifier", RIVALS, ("accuracy",)),
    5: Claim("speed", "DELTA's noise levels classify faster, and no worse", SPEED),
}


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
    delta: Row
    rivals: list[Row]


@dataclass(frozen=True)
class Finding:
    """One comparison. Its gain is positive where DELTA is the better, and must pass `bar`.

    A speed-up's gain is a ratio. `quoted_gain` is over the rival that is the best in the paper.
    """

    contest: Contest
    metric: Metric
    rival: str
    gain: Interval
    verdict: Outcome
    quoted_gain: float | None = None
    bar: float = 0.0

    @property
    def claim(self) -> Claim:
        return CLAIMS[self.contest.number]


def findings(tables: Mapping[int, Sequence[Table]]) -> list[Finding]:
    """`tables` hold the grids' own cells alone, by the paper's number. A smoke test has none."""
    found: list[Finding] = []
    for number in CLAIMS:
        evidence = [x for x in tables.get(number, ()) if x.metrics and x.run.profile != SMOKE_TEST]
        for contest in contests(number, evidence):
            found += _speed(contest) if number == 5 else against_the_best(contest)
    return sorted(found, key=lambda one: -one.contest.table.run.strength)


def contests(number: int, tables: Sequence[Table]) -> Iterator[Contest]:
    for table in tables:
        for group in table.groups.values():
            rows = {row.run.name("method"): row for row in group if _takes_part(number, row)}
            delta = next((row for row in rows.values() if row.run.declared.proposed), None)
            if delta and (rivals := [row for row in rows.values() if row is not delta]):
                yield Contest(number, table, delta, rivals)


def _takes_part(number: int, row: Row) -> bool:
    return in_paper(number, row.run.name("method")) or (number == 1 and row.run.declared.control)


def against_the_best(contest: Contest) -> Iterator[Finding]:
    """The verdict is the least favourable one, and the rival the best of those that give it."""
    names = CLAIMS[contest.number].metrics
    names += BESIDE_FD if contest.delta.run.scored_in_space and "fid" in names else ()
    for metric in [metric for metric in contest.table.metrics if metric.name in names]:
        each = [_against(contest, rival, metric) for rival in contest.rivals]
        verdict = min((x.verdict for x in each), key=LEAST_FAVOURABLE.index)
        best = min(each, key=lambda x: (not x.gain.n, x.verdict != verdict, x.gain.mean or 0))
        rival = best.rival if best.gain.n or not each[1:] else ""
        quoted = min((x.quoted_gain for x in each if x.quoted_gain is not None), default=None)
        yield replace(best, rival=rival, verdict=verdict, quoted_gain=quoted)


def _against(contest: Contest, rival: Row, metric: Metric) -> Finding:
    gain, sign = Gain.of(contest.delta, rival, metric), -1 if metric.lower_is_better else 1
    found = Finding(contest, metric, rival.label, gain.interval(), gain.outcome())
    ours, theirs = (quotes(contest.number, x.run).get(metric.name) for x in (contest.delta, rival))
    # A distance between features has another scale than the paper's, so no gain is quoted for it.
    is_on_scale = metric.name == "accuracy" or not rival.run.scored_in_space
    if not (ours and theirs and is_on_scale):
        return found
    return replace(found, quoted_gain=sign * (float(ours.value) - float(theirs.value)))


def _speed(contest: Contest) -> Iterator[Finding]:
    delta, chen = contest.delta, contest.rivals[0]
    accuracy, speedup = chosen_metrics(["accuracy", "speedup"])
    ratio = Interval.of([math.log(b / a) for a, b in pairs(delta, chen, "minutes")]).exp()
    factor = float(quote.value) if (quote := quotes(5, delta.run).get("speedup")) else None
    yield Finding(contest, speedup, chen.label, ratio, ratio.above(1), factor, 1.0)
    found = _against(contest, chen, accuracy)
    kept = found.gain.above(-ACCURACY_MARGIN)
    yield replace(found, verdict="no worse" if kept == "better" else kept, bar=-ACCURACY_MARGIN)
    if factor:  # Our ratio is that of two counts of noise levels, which we chose.
        yield Finding(contest, speedup, chen.label, ratio, "not testable here", factor, factor)


def claim_summaries(found: Sequence[Finding]) -> list[Layout]:
    """Lay out a summary for each profile or other budget that was run."""
    layouts = []
    for conditions, alike in grouped(found, lambda one: one.contest.table.conditions).items():
        lines = []
        for claim, tested in grouped(alike, lambda one: one.claim).items():
            verdicts = [one.verdict for one in tested]
            numbers = plain(*map(str, counts(verdicts)))
            lines.append([Field(claim.text), _verdict(overall(verdicts)), *numbers])
        headings = plain("Claim", "Verdict", *COUNTED)
        subject = ", ".join(dict.fromkeys(one.contest.table.dataset for one in alike)) + conditions
        layouts.append(Layout("The paper's claims", subject, METHOD, 2, [Block([headings], lines)]))
    return layouts


def claim_details(found: Sequence[Finding]) -> list[Layout]:
    layouts = []
    headings = plain(
        "Labels", "Metric", "Against", "Outcome", "Gain", "Interval", "Pairs", "Quoted"
    )
    by_table = grouped(found, lambda one: (one.claim, one.contest.table.subject))
    for (claim, subject), alike in by_table.items():
        parts = grouped(alike, lambda one: one.contest.delta.annotation).values()
        lines = [[_line(one, named=one is part[0]) for one in part] for part in parts]
        if claim.name == "classifier":  # It has one line for each annotation, so needs no rules.
            lines = [[line for (line,) in lines]]
        caption = f"{claim.note} Quoted is the same gain in the paper's own tables."
        layouts.append(
            Layout(claim.text, subject, caption, 4, [Block([headings], x) for x in lines])
        )
    return layouts


def _line(one: Finding, named: bool) -> Line:
    gain, metric = one.gain, one.metric
    sign, unit = ("", "x") if metric.name == "speedup" else ("+", "")

    def text(value: float | None) -> str:
        return NO_VALUE if value is None else metric.text(value, sign) + unit

    heading = f"{metric.heading} above {text(one.bar)}" if one.bar else metric.heading
    interval = NO_VALUE if gain.low is None else f"{text(gain.low)} to {text(gain.high)}"
    return [
        *plain(one.contest.delta.annotation if named else "", heading, one.rival or NO_VALUE),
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
        about = one.claim.name, one.contest.table.subject, one.contest.delta.annotation
        values = (*about, one.metric.name, one.rival, mean, low, high, one.gain.n, one.bar)
        lines.append(dict(zip(CLAIM_COLUMNS, (*values, one.verdict, quoted), strict=True)))
    return csv_of(CLAIM_COLUMNS, lines)
