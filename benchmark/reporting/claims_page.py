"""The findings as tables: a summary of each claim, and every comparison behind it."""

from collections import Counter
from collections.abc import Sequence

from benchmark.reporting.claims import ACCURACY_MARGIN, CLAIMS, Finding
from benchmark.reporting.formats import csv_of
from benchmark.reporting.intervals import CONFIDENCE, Verdict, overall
from benchmark.reporting.layout import Block, Field, Layout, Line, Style, plain
from benchmark.reporting.pivot import NO_VALUE

STYLES: dict[Verdict, Style] = {"holds": "holds", "fails": "fails", "not enough runs": "open"}
METHOD = (
    f"Each comparison is DELTA's gain with its {CONFIDENCE:.0%} t interval, paired by seed. It "
    "holds if the whole interval is in DELTA's favour, and fails if none of it is. Otherwise, or "
    "with fewer than two seeds, there are not enough runs to tell. No interval is widened for the "
    "number of comparisons. A claim holds only if all of its comparisons do. A verdict is about "
    "the profile named: only profile paper repeats the paper's experiment."
)
RIVALS = (
    "A comparison holds if it does against each of the paper's rivals, and fails if it does "
    "against one. Shown is the best of the rivals that decide it."
)
NOTES = {
    "vanilla": "",
    "robust": f'{RIVALS} The paper says "competitive or superior"; this tests the second.',
    "classifier": RIVALS,
    "speed": (
        f"No worse means at most {ACCURACY_MARGIN} points lost. The paper does not say how many "
        "noise levels gave its factor; ours follows from evaluation.noise_levels."
    ),
}
CSV_COLUMNS = [
    *("claim", "table", "annotation", "metric", "rival", "gain", "low", "high", "pairs"),
    *("must_exceed", "verdict", "quoted_gain"),
]


def summaries(found: Sequence[Finding]) -> list[Layout]:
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


def details(found: Sequence[Finding]) -> list[Layout]:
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
    return Field(verdict, style=STYLES[verdict])


def as_csv(found: Sequence[Finding]) -> str:
    """To six decimals: the last bits of a t quantile differ between libraries."""
    lines = []
    for one in found:
        numbers = (one.gain.mean, one.gain.low, one.gain.high, one.quoted_gain)
        mean, low, high, quoted = (None if x is None else round(x, 6) for x in numbers)
        about = one.claim, one.table.subject, one.annotation, one.metric.name, one.rival
        values = (*about, mean, low, high, one.gain.n, one.bar, one.verdict, quoted)
        lines.append(dict(zip(CSV_COLUMNS, values, strict=True)))
    return csv_of(CSV_COLUMNS, lines)
