"""Tables as terminal text, Markdown, LaTeX and CSV. Labels are users' text, and stay text."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import groupby

import rich.table
from rich import box
from rich.text import Text

from benchmark.reporting.columns import Metric
from benchmark.reporting.table import DECIMALS, Entry, Row, Table

NO_VALUE = "-"
CSV_COLUMNS = [
    *("dataset", "annotation", "method", "metric", "mean", "std", "n", "unfinished"),
    *("profile", "extractor", "steps", "split", "overrides", "settings_id"),
]
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # special after \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _number(value: float) -> str:
    return f"{value:.{DECIMALS}f}"


def _arrow(metric: Metric) -> str:
    return "↓" if metric.lower_is_better else "↑"


def _entries(row: Row, table: Table) -> list[Entry | None]:
    return [row.entries.get(metric.name) for metric in table.metrics]


def terminal(table: Table) -> rich.table.Table:
    """Methods run down the page, and spreads go under their means, to fit 80 columns."""
    out = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    out.add_column("")
    for metric in table.metrics:
        out.add_column(metric.short + _arrow(metric), justify="right", min_width=6)
    out.add_column("n")
    for group in table.groups:
        out.add_row(Text(group.label))
        for row in group.rows:
            values = [_terminal_entry(entry) for entry in _entries(row, table)]
            out.add_row(Text(f"  {row.label}"), *values, row.count)
    return out


def _terminal_entry(entry: Entry | None) -> Text:
    if entry is None:
        return Text(NO_VALUE)
    spread = "" if entry.std is None else f"\n±{_number(entry.std)}"
    return Text.assemble((_number(entry.mean), "bold" if entry.best else ""), (spread, "dim"))


def markdown(tables: Sequence[Table]) -> str:
    lines = []
    for table in tables:
        headings = [f"{metric.heading} {_arrow(metric)}" for metric in table.metrics]
        grid = [
            ["Labels", "Method", *headings, "n"],
            ["---", "---", *["--:"] * (len(headings) + 1)],
        ]
        for group in table.groups:
            for row in group.rows:
                values = [_markdown_entry(entry) for entry in _entries(row, table)]
                grid.append(
                    [markdown_text(group.label), markdown_text(row.label), *values, row.count]
                )
        lines += [f"### {markdown_text(table.title)}", ""]
        lines += [f"| {' | '.join(cells)} |" for cells in grid]
        lines += ["", markdown_text(table.caption), ""]
    return "\n".join(lines)


def _markdown_entry(entry: Entry | None) -> str:
    if entry is None:
        return NO_VALUE
    mean = f"**{_number(entry.mean)}**" if entry.best else _number(entry.mean)
    return mean if entry.std is None else f"{mean} ± {_number(entry.std)}"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&#])", r"\\\1", " ".join(text.split()))


def latex(tables: Sequence[Table]) -> str:
    """In the paper's layouts: Table 3's where there is one metric, and otherwise Table 1's."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for table in tables:
        columns, body = (_one_metric if len(table.metrics) == 1 else _metrics_down)(table)
        lines += [
            r"\begin{table}[t]",
            r"\centering",
            rf"\caption{{{latex_text(f'{table.subject}. {table.caption}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * columns}}}",
            *(r"\toprule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _metrics_down(table: Table) -> tuple[int, list[str]]:
    """Annotations and methods run across the page."""
    rows = [row for group in table.groups for row in group.rows]
    heads, rules, column = [], [], 2
    for group in table.groups:
        span = len(group.rows)
        heads.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(group.label)}}}")
        rules.append(rf"\cmidrule(lr){{{column}-{column + span - 1}}}")
        column += span
    methods = _latex_line("Metric", [latex_text(row.label) for row in rows])
    lines = [_latex_line("", heads), " ".join(rules), methods, r"\midrule"]
    for metric in table.metrics:
        values = [_latex_entry(row.entries.get(metric.name)) for row in rows]
        lines.append(_latex_line(_latex_heading(metric), values))
    return len(rows), [*lines, r"\midrule", _latex_line("$n$", [row.count for row in rows])]


def _one_metric(table: Table) -> tuple[int, list[str]]:
    """A line for each annotation. Neighbours that have the same methods share a heading."""
    (metric,), lines = table.metrics, []
    columns = max(len(group.rows) for group in table.groups)
    for methods, groups in groupby(table.groups, lambda group: [row.label for row in group.rows]):
        gap = [""] * (columns - len(methods))
        heading = _latex_line(_latex_heading(metric), [*map(latex_text, methods), *gap, "$n$"])
        lines += [r"\midrule", heading, r"\midrule"]
        for group in groups:
            values = [_latex_entry(row.entries.get(metric.name)) for row in group.rows]
            counts = [row.count for row in group.rows]
            count = counts[0] if len(set(counts)) == 1 else ", ".join(counts)
            lines.append(_latex_line(latex_text(group.label), [*values, *gap, count]))
    return columns + 1, lines[1:]


def _latex_heading(metric: Metric) -> str:
    return metric.heading + (r" $\downarrow$" if metric.lower_is_better else r" $\uparrow$")


def _latex_line(first: str, others: list[str]) -> str:
    return " & ".join([first, *others]) + r" \\"


def _latex_entry(entry: Entry | None) -> str:
    if entry is None:
        return "--"
    mean = rf"\textbf{{{_number(entry.mean)}}}" if entry.best else _number(entry.mean)
    return mean if entry.std is None else rf"{mean}{{\scriptsize$\pm${_number(entry.std)}}}"


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def as_csv(tables: Sequence[Table]) -> str:
    """A line for each (row, metric), at full precision. A row with no result has no mean."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for table in tables:
        for row in [row for group in table.groups for row in group.rows]:
            about = row.runs[0].about()
            shared = {key: csv_text(str(about[key])) for key in CSV_COLUMNS if key in about}
            shared["unfinished"] = str(len(row.runs) - len(row.done))
            for metric, entry in zip(table.metrics, _entries(row, table), strict=True):
                numbers = (
                    {"mean": entry.mean, "std": entry.std, "n": entry.n} if entry else {"n": 0}
                )
                writer.writerow({**shared, "metric": metric.name, **numbers})
    return buffer.getvalue()


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
