"""Any grid's tables as terminal text, Markdown, LaTeX and CSV."""

from collections.abc import Sequence

import rich.table
from rich import box
from rich.text import Text

from benchmark.csv_text import csv_of as csv_of
from benchmark.csv_text import csv_text as csv_text
from benchmark.reporting.columns import Metric
from benchmark.reporting.latex import floats
from benchmark.reporting.latex import latex_text as latex_text
from benchmark.reporting.markdown import as_markdown
from benchmark.reporting.markdown import markdown_text as markdown_text
from benchmark.reporting.pivot import METHODS_DOWN, METRICS_DOWN, NO_VALUE, ONE_METRIC, lay_out
from benchmark.reporting.quoted import is_comparable, quotes
from benchmark.reporting.table import Entry, Row, Table

CSV_COLUMNS = [
    *("dataset", "annotation", "method", "metric", "mean", "std", "n", "unfinished"),
    *("profile", "extractor", "steps", "split", "overrides", "settings_id"),
    *("states", "quoted", "quoted_std", "quoted_dataset", "difference", "pretrained"),
]


def terminal(table: Table) -> rich.table.Table:
    """Methods run down the page, and spreads go under their means, to fit 80 columns."""
    out = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    out.add_column("")
    for metric in table.metrics:
        out.add_column(metric.short + metric.arrow, justify="right", min_width=6)
    out.add_column("n")
    for group in table.groups:
        out.add_row(Text(group.label))
        for row in group.rows:
            values = [_terminal_entry(row.entries.get(one.name), one) for one in table.metrics]
            out.add_row(Text(f"  {row.label}"), *values, row.count)
    return out


def _terminal_entry(entry: Entry | None, metric: Metric) -> Text:
    if entry is None:
        return Text(NO_VALUE)
    spread = "" if entry.std is None else f"\n±{metric.text(entry.std)}"
    return Text.assemble((metric.text(entry.mean), "bold" if entry.best else ""), (spread, "dim"))


def markdown(tables: Sequence[Table]) -> str:
    return as_markdown(lay_out(tables, METHODS_DOWN))


def latex(tables: Sequence[Table]) -> str:
    """In the paper's layouts: Table 3's where there is one metric, and otherwise Table 1's."""
    one_metric = len({metric.name for table in tables for metric in table.metrics}) == 1
    return floats(lay_out(tables, ONE_METRIC if one_metric else METRICS_DOWN))


def as_csv(tables: Sequence[Table], paper: int | None = None) -> str:
    """A line for each (row, metric), at full precision. A row with no result has no mean."""
    lines = [line for table in tables for row in table.rows for line in _lines(table, row, paper)]
    return csv_of(CSV_COLUMNS, lines)


def _lines(table: Table, row: Row, paper: int | None) -> list[dict[str, object]]:
    about, quoted = row.runs[0].about(), quotes(paper, row.runs[0])
    shared: dict[str, object] = {key: str(about[key]) for key in CSV_COLUMNS if key in about}
    shared["unfinished"] = len(row.runs) - len(row.done)
    shared["states"] = " ".join(run.state for run in row.runs)
    lines = []
    for name in dict.fromkeys([*(metric.name for metric in table.metrics), *quoted]):
        entry, quote, line = row.entries.get(name), quoted.get(name), shared | {"metric": name}
        line |= {"mean": entry.mean, "std": entry.std, "n": entry.n} if entry else {"n": 0}
        if quote:
            line |= {
                "quoted": quote.value,
                "quoted_std": quote.std,
                "quoted_dataset": quote.dataset,
            }
        if entry and quote and is_comparable(row.runs[0], quote):
            line["difference"] = entry.mean - float(quote.value)
        lines.append(line)
    return lines
