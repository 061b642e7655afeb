"""Laying a table out as lines of text, with the paper's numbers below. Nothing is escaped yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from typing import Literal, TypeAlias

from benchmark.reporting.columns import METRICS, Metric
from benchmark.reporting.paper_numbers import Quote, is_comparable, place_in_paper, quotes
from benchmark.reporting.table import Row, Table

Style: TypeAlias = Literal[
    "", "best", "quoted", "missing", "running", "failed", "holds", "fails", "open", "turned"
]
STATE_STYLES: dict[str, Style] = {  # the most pressing first
    "failed": "failed",
    "interrupted": "failed",
    "running": "running",
    "queued": "running",
    "missing": "missing",
}

MOST_COLUMNS = 15  # that can be read on a page
NO_VALUE = "-"
DIFFERENCE = "difference"
CONTROL = "Control"
COUNT = Metric("n", "n", "n")
HEADINGS = {"dataset": "Dataset", "annotation": "Labels", "method": "Method", "metric": "Metric"}
KINDS = {
    **dict.fromkeys(["sym40", "asym40"], "Noisy label"),
    **dict.fromkeys(["random", "class_dependent"], "Ambiguous label"),
    **dict.fromkeys(["labels1", "labels10"], "Semi-supervised data"),
}


@dataclass(frozen=True)
class Field:
    text: str = ""
    note: str = ""  # in smaller type: a spread, a count, an interval
    style: Style = ""
    span: int = 1


Line: TypeAlias = list[Field]


@dataclass(frozen=True)
class Block:
    """Lines between two rules. Its headings are left out if they are those of the block above."""

    headings: list[Line]
    lines: list[Line]


@dataclass(frozen=True)
class Layout:
    name: str
    subject: str
    caption: str
    stubs: int  # the columns on the left that name a line
    blocks: list[Block] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}" if self.subject else self.name

    @property
    def width(self) -> int:
        return max(sum(one.span for one in block.headings[-1]) for block in self.blocks)

    def new_headings(self, index: int) -> list[Line]:
        headings = self.blocks[index].headings
        return [] if index and headings == self.blocks[index - 1].headings else headings


def plain(*texts: str) -> Line:
    return [Field(text) for text in texts]


@dataclass(frozen=True)
class Arrangement:
    """Out of dataset, kind, annotation, method and metric."""

    down: tuple[str, ...]
    across: tuple[str, ...]
    bands: str | None = None  # each value gets headings of its own
    most_columns: int = MOST_COLUMNS  # beyond which it takes bands anyway


METHODS_DOWN = Arrangement(("annotation", "method"), ("metric",))
METRICS_DOWN = Arrangement(("dataset", "metric"), ("kind", "annotation", "method"))
ONE_METRIC = Arrangement(("dataset", "annotation"), ("method",), bands="kind")


def default_arrangement(tables: Sequence[Table]) -> Arrangement:
    """The paper's: Table 3's where there is one metric, and otherwise Table 1's."""
    one_metric = len({metric.name for table in tables for metric in table.metrics}) == 1
    return ONE_METRIC if one_metric else METRICS_DOWN


@dataclass(frozen=True)
class Point:
    labels: dict[str, str]
    row: Row
    metric: Metric
    quote: Quote | None

    def key(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.labels[axis] for axis in axes)


def lay_out(tables: Sequence[Table], how: Arrangement, paper: int | None = None) -> list[Layout]:
    """Tables that differ in the dataset alone are joined, if the arrangement has that axis.

    `paper` is the number of the paper's table to quote from.
    """
    joined: dict[object, list[Table]] = {}
    for table in tables:
        has_datasets = "dataset" in (*how.down, *how.across)
        key = (table.name, table.conditions if has_datasets else table.subject)
        joined.setdefault(key, []).append(table)
    return [_layout(alike, how, paper) for alike in joined.values()]


def _layout(tables: Sequence[Table], how: Arrangement, paper: int | None) -> Layout:
    points = _points(tables, "metric" in (*how.down, *how.across), paper)
    points += [x for table in tables for x in _control_points(table, points, how)]
    how, datasets = _fitted(how, points), [table.dataset for table in tables]
    blocks = []
    for band in _distinct(points, [how.bands] if how.bands else []).values():
        if paper and how.across == ("method",):
            columns = sorted(band, key=lambda point: _place(paper, point.row))
        else:
            columns = band
        keys = list(_distinct(columns, how.across))
        if how.across[1:]:  # a method that only a later dataset has joins its annotation
            firsts = list(_distinct(columns, how.across[:-1]))
            keys.sort(key=lambda key: firsts.index(key[:-1]))
        headings = _headings(how, keys, band[0].metric)
        parts = _distinct(band, how.down[:-1]).values()
        for part in sorted(parts, key=lambda part: datasets.index(part[0].labels["dataset"])):
            blocks.append(Block(headings, _lines(part, how, keys)))
    subject = ", ".join(datasets) + tables[0].conditions
    caption = " ".join(_joint_caption(tables, _about_quotes(points)))
    return Layout(tables[0].name, subject, caption, len(how.down), blocks)


def _place(paper: int, row: Row) -> tuple[bool, bool, int]:
    """In Table 3, every classifier comes before the diffusion models, also one that is new."""
    is_guest = paper == 3 and row.runs[0].declared.section != "table3"
    if row.control:
        return True, False, 0
    return False, is_guest, place_in_paper(paper, row.name("method"))


def _points(tables: Sequence[Table], with_count: bool, paper: int | None) -> list[Point]:
    wanted = {metric.name for table in tables for metric in table.metrics}
    wanted |= {name for x in tables for row in x.rows for name in quotes(paper, row.runs[0])}
    metrics = [metric for metric in METRICS if metric.name in wanted]
    if tables[0].rows[0].runs[0].extractor == "inception":
        metrics = [metric.as_fid() for metric in metrics]
    shown = [(metric, metric.with_arrow) for metric in metrics]
    shown += [(COUNT, "n")] if with_count or not metrics else []
    points = []
    for table in tables:
        for group in table.groups:
            for row in group.rows:
                labels = {"dataset": table.dataset, "annotation": group.label, "method": row.label}
                labels["kind"] = KINDS.get(row.name("annotation"), "")
                quoted = quotes(paper, row.runs[0])
                points += [
                    Point(labels | {"metric": text}, row, metric, quoted.get(metric.name))
                    for metric, text in shown
                ]
    return points


def _control_points(table: Table, others: Sequence[Point], how: Arrangement) -> list[Point]:
    """Where only methods run across, the controls stand beside them under every annotation."""
    places = [(CONTROL, "")]
    if how.across == ("method",):
        places = [(x.label, KINDS.get(x.rows[0].name("annotation"), "")) for x in table.groups]
    shown = {x.labels["metric"]: x.metric for x in others if x.metric is not COUNT}
    points = []
    for row, (annotation, kind) in product(table.controls, places):
        labels = {"dataset": table.dataset, "annotation": annotation, "kind": kind}
        labels["method"] = row.label
        points += [Point(labels | {"metric": k}, row, x, None) for k, x in shown.items()]
    return points


def _fitted(how: Arrangement, points: Sequence[Point]) -> Arrangement:
    """With all that varies, without what only repeats itself, and in bands if it is too wide."""
    pretrained = any(point.row.runs[0].pretrained for point in points)  # must not pass for DELTA
    for axis in ("annotation", "method"):  # Tables 4 and 5 have but one, as a rule
        named = len(_distinct(points, [axis])) > 1 or (pretrained and axis == "method")
        if axis not in (*how.down, *how.across) and named:
            before = how.down[:-1] if how.down[-1] == "metric" else how.down
            how = replace(how, down=(*before, axis, *how.down[len(before) :]))
    if how.down[1:] and len(_distinct(points, ["dataset"])) == 1:
        how = replace(how, down=tuple(axis for axis in how.down if axis != "dataset"))
    if len(_distinct(points, ["kind"])) == 1:
        how = replace(how, across=tuple(axis for axis in how.across if axis != "kind"))
    for bands in ("kind", "annotation") if "annotation" in how.across else ():
        parts = _distinct(points, [how.bands] if how.bands else []).values()
        if max(len(_distinct(part, how.across)) for part in parts) > how.most_columns:
            how = replace(how, bands=bands)
    return how


def _distinct(points: Iterable[Point], axes: Sequence[str]) -> dict[tuple[str, ...], list[Point]]:
    parts: dict[tuple[str, ...], list[Point]] = {}
    for point in points:
        parts.setdefault(point.key(axes), []).append(point)
    return parts


def _headings(how: Arrangement, keys: Sequence[tuple[str, ...]], first: Metric) -> list[Line]:
    stubs = [HEADINGS[axis] for axis in how.down]
    if "metric" not in (*how.down, *how.across):
        stubs[-1] = first.with_arrow
    lines = []
    for depth in range(1, len(how.across) + 1):
        spans = groupby(key[:depth] for key in keys)
        left = stubs if depth == len(how.across) else [""] * len(stubs)
        lines.append([*plain(*left), *(Field(k[-1], span=len(list(same))) for k, same in spans)])
    return lines


def _lines(
    points: Sequence[Point], how: Arrangement, keys: Sequence[tuple[str, ...]]
) -> list[Line]:
    lines: list[Line] = []
    inline_count, blank = "metric" not in (*how.down, *how.across), [""] * (len(how.down) - 1)
    for stubs, members in _distinct(points, how.down).items():
        by_column = {point.key(how.across): point for point in members}
        found = [by_column.get(key) for key in keys]
        values = [_measured(point, inline_count) if point else Field(NO_VALUE) for point in found]
        lines.append([*plain(*(blank if lines else stubs[:-1]), stubs[-1]), *values])
        for name, made in (("quoted", _quoted), (DIFFERENCE, _difference)):
            fields = [made(point) if point else Field() for point in found]
            if any(one.text for one in fields):
                lines.append([*plain(*blank), Field(name, style="quoted"), *fields])
    return lines


def _measured(point: Point, inline_count: bool) -> Field:
    row, metric = point.row, point.metric
    states = [state for state in STATE_STYLES if any(run.state == state for run in row.runs)]
    if metric is COUNT:
        count, _, unfinished = row.count.partition(" ")
        return Field(count, unfinished)
    if not row.done:
        return Field(states[0], style=STATE_STYLES[states[0]])
    if (entry := row.entries.get(metric.name)) is None:
        return Field(NO_VALUE)
    notes = [] if entry.std is None else [f"± {metric.text(entry.std)}"]
    notes += [f"n={row.count}"] if inline_count and not row.control else []
    return Field(metric.text(entry.mean), ", ".join(notes), "best" if entry.best else "")


def _quoted(point: Point) -> Field:
    quote = point.quote
    return Field(quote.value, quote.std and f"± {quote.std}", "quoted") if quote else Field()


def _difference(point: Point) -> Field:
    entry, quote = point.row.entries.get(point.metric.name), point.quote
    if entry and quote and is_comparable(point.row.runs[0], quote):
        return Field(point.metric.text(entry.mean - float(quote.value), sign="+"))
    return Field()


def _joint_caption(tables: Sequence[Table], more: list[str]) -> list[str]:
    shared = [said for said in tables[0].sentences if all(said in t.sentences for t in tables)]
    datasets: dict[str, list[str]] = {}
    for table in tables:
        if own := " ".join(said for said in table.sentences if said not in shared):
            datasets.setdefault(own, []).append(table.dataset)
    return [*shared, *more, *(f"{', '.join(names)}: {own}" for own, names in datasets.items())]


def _about_quotes(points: Sequence[Point]) -> list[str]:
    pairs = [(point.row.runs[0], point.quote) for point in points if point.quote]
    if not pairs:
        return []
    said = "Quoted lines are the paper's own numbers."
    if pairs[0][0].space:
        return [said, "They come from pixels and other scorers, and cannot be compared with ours."]
    if any(is_comparable(*pair) for pair in pairs):
        return [said, "A difference is ours less the paper's."]
    return [said, "They are from another experiment than ours, so no differences are shown."]
