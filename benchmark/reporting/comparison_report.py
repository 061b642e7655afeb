"""One method's comparisons as files: a table for a paper, and the tests behind its marks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmark.reporting import latex
from benchmark.reporting.captions import notes, usual_seeds
from benchmark.reporting.columns import GAUSSIAN, Metric
from benchmark.reporting.comparison import CONFIDENCE, NEGLIGIBLE, Comparison, mean_ranks, peers
from benchmark.reporting.formats import as_markdown
from benchmark.reporting.layout import NO_VALUE, Block, Field, Layout, Line, Style, measured, plain
from benchmark.reporting.results import grouped
from benchmark.reporting.table import Row
from benchmark.support.files import csv_of, write_atomically

COLUMNS_A_BLOCK = 7
MARKS = {"better": "•", "worse": "◦"}
WORDS = {"better": "win", "worse": "loss", "no clear difference": "tie"}
METHOD = (
    "A gain is over the best rival, with a t interval that is paired by seed. The "
    f"{CONFIDENCE:.0%} level holds for all the comparisons together (Bonferroni). It is a tie if "
    f"the interval includes zero, or if the gain is under {NEGLIGIBLE:.1%} of the rival's score. "
    "The best rival may be the luckiest, so a deficit's interval is also corrected for the number "
    "of rivals. More seeds says how many would decide a tie, if its mean and spread stayed."
)
KEY = (
    "Bold marks the best mean, and an underline or italics the second. • and ◦ mark a significant "
    "win and loss against the best rival. A mean rank is among the methods that have every column."
)


def write_comparison(found: Sequence[Comparison], reports_dir: Path, name: str) -> list[Layout]:
    """Return the layouts of the tests."""
    by_table = list(grouped(found, lambda one: one.table.subject).values())
    pasted = [_scores(x) for y in by_table for x in grouped(y, lambda one: one.metric).values()]
    tests = list(map(_tests, by_table))
    floats = [
        line
        for number, x in enumerate([*pasted, *tests], start=1)
        for line in latex.floats(x, f"{x.title}.", f"tab:compare{number}", x.caption)
    ]
    texts = {
        ".tex": "\n".join([latex.NEEDS, *floats, ""]),
        ".md": "\n\n".join([*summary(found), as_markdown([*pasted, *tests])]),
        ".csv": csv_of(list((lines := list(map(_record, found)))[0]), lines),
    }
    for suffix, text in texts.items():
        write_atomically(reports_dir / f"{name}{suffix}", text)
    return tests


def summary(found: Sequence[Comparison]) -> list[str]:
    counts = Counter(one.outcome for one in found)
    said = f"Of {len(found)} comparisons, it wins {counts['better']}, loses {counts['worse']} and "
    said += f"ties {counts['no clear difference']}."
    if single := counts["not enough runs"]:
        said += f" {single} have one seed, and need at least two."
    ranks = []
    for metric, alike in grouped(found, lambda one: one.metric.heading).items():
        each = mean_ranks(list(map(_cell, alike)), alike[0].metric)
        if (ours := each.get(alike[0].ours.label)) and len(each) > 1:
            ranks.append(f"{ours:.2f} of {len(each)} on {metric}")
    among = "Among the methods that have all of its cells, its mean rank is "
    own = list({run.id: run for one in found for run in one.ours.runs}.values())
    cautions = [note.text for note in notes(own, ()) if note.is_vital and not note.essential]
    if any(one.table.run.scored_in_space and one.metric.name.endswith("fid") for one in found):
        cautions.append(GAUSSIAN)
    return [said, *([f"{among}{', '.join(ranks)}."] if ranks else []), *cautions]


def _cell(one: Comparison) -> list[Row]:
    rows = peers(one.ours, one.table.groups[one.ours.annotation])
    return [row for row in rows if one.metric.name in row.entries]


def _scores(found: Sequence[Comparison]) -> Layout:
    """Lay out one metric, with the methods down the page and the compared one last."""
    table, metric, ours = found[0].table, found[0].metric, found[0].ours.label
    runs = [run for one in found for row in _cell(one) for run in row.runs]
    ranks, blocks = mean_ranks(list(map(_cell, found)), metric), []
    for start in range(0, len(found), COLUMNS_A_BLOCK):
        some = found[start : start + COLUMNS_A_BLOCK]
        labels = sorted(dict.fromkeys(x.label for y in some for x in _cell(y)), key=ours.__eq__)
        lines = [
            [
                Field(f"{label} (ours)" if label == ours else label),
                *(_score(one, label, metric, usual_seeds(runs)) for one in some),
                *[Field()] * (min(len(found), COLUMNS_A_BLOCK) - len(some)),
                Field(f"{ranks[label]:.2f}" if label in ranks else NO_VALUE),
            ]
            for label in labels
        ]
        headings = [one.ours.annotation for one in some]
        headings += [""] * (len(lines[0]) - len(some) - 2)
        blocks.append(Block([plain(metric.with_arrow, *headings, "Mean rank")], lines))
    vital = [x.brief if x.essential else x.text for x in notes(runs, [metric.name]) if x.is_vital]
    vital += [GAUSSIAN] if table.run.scored_in_space and metric.name.endswith("fid") else []
    caption = " ".join([*dict.fromkeys(vital), KEY])
    return Layout(metric.heading, table.subject, caption, 1, blocks)


def _score(one: Comparison, label: str, metric: Metric, usual: int) -> Field:
    rows = {row.label: row for row in _cell(one)}
    if label not in rows:
        return Field(NO_VALUE)
    shown = {key: round(row.mean(metric.name), metric.decimals) for key, row in rows.items()}
    best = sorted(set(shown.values()), reverse=not metric.lower_is_better)
    styles: list[Style] = ["best", "second"]
    style = dict(zip(best, styles, strict=False)).get(shown[label], "")
    field = measured(rows[label], metric, with_count=rows[label].count != str(usual))
    mark = MARKS.get(one.outcome, "") if label == one.ours.label else ""
    return Field(field.text + mark, field.note, style)


def _tests(found: Sequence[Comparison]) -> Layout:
    def line(one: Comparison) -> Line:
        gain, text = one.gain.interval(one.among), one.metric.text
        ends = [text(end, "+") for end in (gain.low, gain.high) if end is not None]
        return plain(
            *(one.ours.annotation, one.metric.heading, one.rival.label, text(gain.mean or 0, "+")),
            *(" to ".join(ends) or NO_VALUE, str(gain.n)),
            *(WORDS.get(one.outcome, NO_VALUE), _more_seeds(one)),
        )

    headings = plain("Labels", "Metric", "Best rival", "Gain", "Interval", "Seeds", "Result")
    headings += plain("More seeds")
    name = f"{found[0].ours.label} against its rivals"
    return Layout(name, found[0].table.subject, METHOD, 3, [Block([headings], [*map(line, found)])])


def _more_seeds(one: Comparison) -> str:
    if one.outcome != "no clear difference":
        return ""
    return str(one.gain.further_seeds(one.among) or "too many")


def _record(one: Comparison) -> dict[str, object]:
    gain = one.gain.interval(one.among)
    return {
        **{"table": one.table.subject, "annotation": one.ours.annotation},
        **{"metric": one.metric.name, "rival": one.rival.label, "pairs": gain.n},
        **{"gain": gain.mean, "low": gain.low, "high": gain.high, "corrected_for": one.among},
        **{"outcome": one.outcome, "more_seeds": _more_seeds(one)},
    }
