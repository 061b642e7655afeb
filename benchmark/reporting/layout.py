"""Laying a table out as lines of text, with the paper's numbers below. Nothing is escaped yet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import Literal, TypeAlias

from benchmark.reporting.captions import notes, usual_seeds
from benchmark.reporting.columns import Metric, headed_for
from benchmark.reporting.paper_numbers import place_in_paper, quotes
from benchmark.reporting.results import grouped
from benchmark.reporting.table import Row, Table

Style: TypeAlias = Literal[
    "", "best", "second", "quoted", "missing", "running", "failed", "holds", "fails", "open"
]
STATE_STYLES: dict[str, Style] = {  # The most pressing state comes first.
    "failed": "failed",
    "interrupted": "failed",
    "running": "running",
    "queued": "running",
    "missing": "missing",
}

MOST_COLUMNS = 15  # More cannot be read on a page.
NO_VALUE = "-"
COUNT = Metric("n", "n", "n")
HEADINGS = {"dataset": "Dataset", "annotation": "Labels", "method": "Method", "metric": "Metric"}
KINDS = {
    **dict.fromkeys(["sym40", "asym40"], "Noisy label"),
    **dict.fromkeys(["random", "class_dependent"], "Ambiguous label"),
    **dict.fromkeys(["labels1", "labels10"], "Semi-supervised data"),
}


@dataclass(frozen=True)
class Field:
    """One entry of a line. Its note, such as a spread or a count, is set in smaller type."""

    text: str = ""
    note: str = ""
    style: Style = ""
    span: int = 1


Line: TypeAlias = list[Field]


@dataclass(frozen=True)
class Block:
    """The lines between two rules. Its headings are left out if the block above has them."""

    headings: list[Line]
    lines: list[Line]


@dataclass(frozen=True)
class Layout:
    """A table in any format. `stubs` counts the columns on the left that name a line."""

    name: str
    subject: str
    caption: str
    stubs: int
    blocks: list[Block]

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
    """The axes that run down and across, out of dataset, kind, annotation, method and metric.

    Each value of the axis `bands` gets headings of its own, below those of the last.
    """

    down: tuple[str, ...]
    across: tuple[str, ...]
    bands: tuple[str, ...] = ()

    def has(self, axis: str) -> bool:
        return axis in (*self.down, *self.across)


METHODS_DOWN = Arrangement(("annotation", "method"), ("metric",))
METRICS_DOWN = Arrangement(("dataset", "metric"), ("kind", "annotation", "method"))
ONE_METRIC = Arrangement(("dataset", "annotation"), ("method",), bands=("kind",))
MANY_METHODS = Arrangement(("annotation", "method"), ("dataset", "metric"), bands=("dataset",))


@dataclass(frozen=True)
class Point:
    """One row's value of one metric, with its label on each axis."""

    labels: dict[str, str]
    row: Row
    metric: Metric
    paper: int | None  # This is the number of the paper's table that is quoted beside it.

    def key(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.labels[axis] for axis in axes)


def lay_out(tables: Sequence[Table], how: Arrangement, paper: int | None = None) -> list[Layout]:
    """Tables that differ in the dataset alone are joined, if the arrangement has that axis.

    `paper` is the number of the paper's table to quote from.
    """
    joined = grouped(tables, lambda x: (x.name, x.conditions if how.has("dataset") else x.subject))
    return [joint_layout(alike, how, paper) for alike in joined.values()]


def joint_layout(
    tables: Sequence[Table], how: Arrangement, paper: int | None, brief: bool = False
) -> Layout:
    """A brief layout is for a paper. It has no differences, and no count that its caption gives."""
    usual = str(usual_seeds([run for table in tables for run in table.runs])) if brief else None
    points = _points(tables, how, paper, usual)
    how, blocks = _fitted(how, points, brief), []
    for band in _by(points, how.bands).values():
        keys = _columns(band, how)
        headings = _headings(how, keys, band[0].metric)
        for part in _by(band, how.down[:-1]).values():
            blocks.append(Block(headings, _lines(part, how, keys, usual)))
    subject = ", ".join(table.dataset for table in tables) + tables[0].conditions
    return Layout(tables[0].name, subject, joint_caption(tables, paper), len(how.down), blocks)


def joint_caption(tables: Sequence[Table], paper: int | None = None) -> str:
    """Give the notes that hold for all the tables, and then each table's own."""
    each = [[note.text for note in notes(x.runs, x.metric_names, paper)] for x in tables]
    shared = [said for said in each[0] if all(said in texts for texts in each)]
    are_alike = len({table.conditions for table in tables}) == 1
    names: dict[str, list[str]] = {}
    for table, texts in zip(tables, each, strict=True):
        if own := " ".join(said for said in texts if said not in shared):
            names.setdefault(own, []).append(table.dataset if are_alike else table.subject)
    return " ".join([*shared, *(f"{', '.join(names[own])}: {own}" for own in names)])


def _points(
    tables: Sequence[Table], how: Arrangement, paper: int | None, usual_count: str | None
) -> list[Point]:
    rows = [row for table in tables for row in table.rows]
    names = {name for table in tables for name in table.metric_names}
    names |= {name for row in rows for name in quotes(paper, row.run)}
    metrics = {x.with_arrow: x for x in headed_for(tables[0].run.extractor, names)}
    needs_count = not usual_count or any(row.done and row.count != usual_count for row in rows)
    if not metrics or (how.has("metric") and needs_count):
        metrics[COUNT.heading] = COUNT
    points = []
    for table in tables:
        for annotation, rows in _with_controls(table, how).items():
            kind = "" if rows[0].control else KINDS.get(rows[0].run.name("annotation"), "")
            labels = {"dataset": table.dataset, "kind": kind, "annotation": annotation}
            for row, (text, metric) in product(rows, metrics.items()):
                own = labels | {"method": row.label, "metric": text}
                points.append(Point(own, row, metric, None if row.control else paper))
    return points


def _with_controls(table: Table, how: Arrangement) -> dict[str, list[Row]]:
    """Where only methods run across, the controls stand beside them under every annotation."""
    if how.across == ("method",):
        return {annotation: rows + table.controls for annotation, rows in table.groups.items()}
    return grouped(table.rows + table.controls, lambda row: row.annotation)


def _by(points: Iterable[Point], axes: Sequence[str]) -> dict[tuple[str, ...], list[Point]]:
    return grouped(points, lambda point: point.key(axes))


def _fitted(how: Arrangement, points: Sequence[Point], brief: bool) -> Arrangement:
    """Add the axes that vary, drop those that only repeat themselves, and narrow what is wide."""
    # A pretrained method is always named, or it could pass for DELTA.
    pretrained = any(point.row.run.pretrained for point in points)
    for axis in ("annotation", "method"):
        needs_naming = len(_by(points, [axis])) > 1 or (pretrained and axis == "method")
        if needs_naming and not how.has(axis):
            before = how.down[:-1] if how.down[-1] == "metric" else how.down
            how = replace(how, down=(*before, axis, *how.down[len(before) :]))
    for bands in ("kind", "annotation") if "annotation" in how.across else ():
        if any(len(_by(x, how.across)) > MOST_COLUMNS for x in _by(points, how.bands).values()):
            # Bands would make a paper's table several pages long, so there it is turned instead.
            how = MANY_METHODS if brief else replace(how, bands=(bands,))
    if len(_by(points, ["dataset"])) == 1 and how.down[1:]:
        how = replace(how, down=tuple(axis for axis in how.down if axis != "dataset"))
    if len(_by(points, ["kind"])) == 1:
        how = replace(how, across=tuple(axis for axis in how.across if axis != "kind"))
    return how


def _columns(points: Sequence[Point], how: Arrangement) -> list[tuple[str, ...]]:
    def place(point: Point) -> tuple[int, ...]:
        run, paper = point.row.run, point.paper
        if not paper or how.across != ("method",):
            return (bool(point.row.control),)
        # In Table 3, every classifier comes before the diffusion models, even a new one.
        is_guest = paper == 3 and run.declared.section != "table3"
        return False, is_guest, place_in_paper(paper, run.name("method"))

    # A method that only a later dataset has joins the other columns of its annotation.
    by_heading = grouped(_by(sorted(points, key=place), how.across), lambda key: key[:-1])
    return [key for keys in by_heading.values() for key in keys]


def _headings(how: Arrangement, keys: Sequence[tuple[str, ...]], first: Metric) -> list[Line]:
    stubs = [HEADINGS[axis] for axis in how.down]
    if not how.has("metric"):
        stubs[-1] = first.with_arrow
    lines = []
    for depth in range(1, len(how.across) + 1):
        spans = groupby(key[:depth] for key in keys)
        left = stubs if depth == len(how.across) else [""] * len(stubs)
        lines.append([*plain(*left), *(Field(k[-1], span=len(list(same))) for k, same in spans)])
    return lines


def _lines(
    points: Sequence[Point], how: Arrangement, keys: Sequence[tuple[str, ...]], usual: str | None
) -> list[Line]:
    def field(point: Point) -> Field:
        with_count = not how.has("metric") and point.row.count != usual
        return measured(point.row, point.metric, with_count)

    lines: list[Line] = []
    blank = [""] * (len(how.down) - 1)
    below = {"quoted": _quoted} if usual else {"quoted": _quoted, "difference": _difference}
    for stubs, members in _by(points, how.down).items():
        by_column = {point.key(how.across): point for point in members}
        found = [by_column.get(key) for key in keys]
        values = [field(point) if point else Field(NO_VALUE) for point in found]
        lines.append([*plain(*(blank if lines else stubs[:-1]), stubs[-1]), *values])
        for name, made in below.items():
            fields = [made(point) if point else Field() for point in found]
            if any(one.text for one in fields):
                lines.append([*plain(*blank), Field(name, style="quoted"), *fields])
    return lines


def measured(row: Row, metric: Metric, with_count: bool = False) -> Field:
    """Give the row's mean and spread, or its most pressing state if no seed has finished."""
    if metric is COUNT and not row.control:
        count, _, unfinished = row.count.partition(" ")
        return Field(count, unfinished)
    if not row.done:
        state = next(x for x in STATE_STYLES if any(run.state == x for run in row.runs))
        return Field(state, style=STATE_STYLES[state])
    if (entry := row.entries.get(metric.name)) is None:
        return Field(NO_VALUE)
    small = [] if entry.std is None else [f"± {metric.text(entry.std)}"]
    small += [f"n={row.count}"] if with_count and not row.control else []
    return Field(metric.text(entry.mean), ", ".join(small), "best" if entry.best else "")


def _quoted(point: Point) -> Field:
    quote = quotes(point.paper, point.row.run).get(point.metric.name)
    return Field(quote.value, quote.std and f"± {quote.std}", "quoted") if quote else Field()


def _difference(point: Point) -> Field:
    difference = point.row.difference(point.metric.name, point.paper)
    return Field() if difference is None else Field(point.metric.text(difference, sign="+"))
