"""Writing tables as terminal text, Markdown and CSV. Users' text stays text."""

import re
from collections.abc import Sequence

import rich.table
from rich import box
from rich.text import Text

from benchmark.reporting.layout import METHODS_DOWN, NO_VALUE, Field, Layout, Line, lay_out
from benchmark.reporting.paper_numbers import quotes
from benchmark.reporting.results import swept_in
from benchmark.reporting.table import Row, Table
from benchmark.support.files import csv_of

CSV_COLUMNS = [
    *("dataset", "annotation", "method", "metric", "mean", "std", "n", "unfinished"),
    *("profile", "extractor", "steps", "split", "overrides", "settings_id"),
    *("states", "quoted", "quoted_std", "quoted_dataset", "difference", "pretrained"),
]

_MARKS = {
    **dict.fromkeys(["best", "holds", "failed"], "**"),
    **dict.fromkeys(["second", "quoted", "missing", "open"], "*"),
    "running": "`",
}


def terminal(table: Table) -> rich.table.Table:
    """Methods run down the page, and spreads go under their means, to fit 80 columns."""
    out = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    out.add_column("")
    for metric in table.metrics:
        out.add_column(metric.short + metric.arrow, justify="right", min_width=6)
    out.add_column("n")
    for block in lay_out([table], METHODS_DOWN)[0].blocks:
        out.add_row(Text(block.lines[0][0].text))
        for _, method, *values, count in block.lines:
            n = f"{count.text} {count.note}".strip()
            out.add_row(Text(f"  {method.text}"), *map(_terminal_field, values), n)
    return out


def _terminal_field(field: Field) -> Text:
    if field.style not in ("", "best"):  # It is a state, which the count gives too.
        return Text(NO_VALUE)
    spread = field.note and "\n" + field.note.replace(" ", "")
    return Text.assemble((field.text, "bold" if field.style else ""), (spread, "dim"))


def markdown(tables: Sequence[Table]) -> str:
    return as_markdown(lay_out(tables, METHODS_DOWN))


def as_csv(tables: Sequence[Table], paper: int | None = None) -> str:
    """Write a line for each row and metric, at full precision. A row with no result has no mean."""
    rows = [(table, row) for table in tables for row in table.rows]
    swept = [k for k in swept_in(x.run for _, x in rows) if k not in CSV_COLUMNS]
    lines = [
        line | {key: row.run.setting(key) for key in swept}
        for table, row in rows
        for line in _csv_lines(table, row, paper)
    ]
    lines += [line for table in tables if table.run.space for line in _controls(table)]
    return csv_of([*CSV_COLUMNS, *swept], lines)


def _csv_lines(table: Table, row: Row, paper: int | None) -> list[dict[str, object]]:
    about, quoted = row.run.about(), quotes(paper, row.run)
    shared: dict[str, object] = {key: str(about[key]) for key in CSV_COLUMNS if key in about}
    shared["unfinished"] = len(row.runs) - len(row.done)
    shared["states"] = " ".join(run.state for run in row.runs)
    lines = []
    for name in dict.fromkeys([*(metric.name for metric in table.metrics), *quoted]):
        entry, quote, line = row.entries.get(name), quoted.get(name), shared | {"metric": name}
        line |= {"mean": entry.mean, "std": entry.std, "n": entry.n} if entry else {"n": 0}
        if quote:
            line |= {"quoted": quote.value, "quoted_std": quote.std}
            line |= {"quoted_dataset": about["dataset"], "difference": row.difference(name, paper)}
        lines.append(line)
    return lines


def _controls(table: Table) -> list[dict[str, object]]:
    """Scores in an encoder's features cannot be read without their controls."""
    about = table.run.about()
    shared = {key: about[key] for key in ("dataset", "profile", "extractor", "split")}
    return [
        shared | {"method": row.control, "metric": metric.name, "mean": entry.mean, "n": entry.n}
        for row in table.controls
        for metric in table.metrics
        if (entry := row.entries.get(metric.name))
    ]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&#])", r"\\\1", " ".join(text.split()))


def as_markdown(layouts: Sequence[Layout]) -> str:
    """Markdown has one line of headings to a table, so other headings start another."""
    lines = []
    for layout in layouts:
        lines += [f"### {markdown_text(layout.title)}"]
        for index, block in enumerate(layout.blocks):
            if headings := layout.new_headings(index):
                names = _flattened(headings[-2:])
                rule = ["---"] * layout.stubs + ["--:"] * (len(names) - layout.stubs)
                lines += ["", _markdown_line(names), _markdown_line(rule)]
            lines += [_markdown_line([_field(one) for one in line]) for line in block.lines]
        lines += ["", markdown_text(layout.caption), ""]
    return "\n".join(lines)


def _flattened(headings: Sequence[Line]) -> list[str]:
    lines = [[one.text for one in line for _ in range(one.span)] for line in headings]
    return [markdown_text(" ".join(column)) for column in zip(*lines, strict=True)]


def _field(field: Field) -> str:
    mark = _MARKS.get(field.style, "") if field.text else ""
    return f"{mark}{markdown_text(field.text)}{mark} {markdown_text(field.note)}".strip()


def _markdown_line(fields: Sequence[str]) -> str:
    return f"| {' | '.join(fields)} |"
