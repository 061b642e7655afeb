"""A sweep over settings: one table with a column for each, and the metrics plotted against them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.config.swept import setting_text
from benchmark.reporting import plots
from benchmark.reporting.captions import span
from benchmark.reporting.columns import Metric
from benchmark.reporting.formats import as_markdown
from benchmark.reporting.layout import (
    CONTROL,
    NO_VALUE,
    Block,
    Field,
    Layout,
    Line,
    joint_caption,
    measured,
    plain,
)
from benchmark.reporting.results import brief_overrides, describe_overrides, grouped, swept_in
from benchmark.reporting.table import Row, Table
from benchmark.support.files import write_atomically

PLOTTED = ("cw_fid", "consistency", "cw_coverage", "accuracy")  # A plot has four panels at most.
LOG_AXIS_RATIO = 20
# A control's scores depend on these settings and on no others.
OF_THE_DATA = ("space.", "dataset.", "evaluation.k", "evaluation.samples_per_class", "split")
Curves: TypeAlias = dict[str, list[Row]]  # Each label has the rows that differ in one setting.


def write_sweep_report(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Nothing is written unless some setting has several values."""
    rows = [row for table in tables for row in table.rows]
    keys = swept_in(row.run for row in rows)
    metrics = list({metric.name: metric for table in tables for metric in table.metrics}.values())
    rows.sort(key=lambda row: [_names(row), *(_order(row.run.setting(key)) for key in keys)])
    shown = [metric for metric in metrics if metric.name in PLOTTED or len(metrics) <= 4]
    files = {}
    with plots.styled():
        for key in [key for key in keys if shown and _was_varied(rows, key)]:
            curves, stem = _curves(rows, key, keys), f"{name}_by_" + re.sub(r"[^\w.]", "_", key)
            title = _title(tables[0].name, curves, key)
            files[f"{stem}.png"] = plots.encoded(_against_setting(title, curves, key, shown))
            if key.endswith("guidance") and (figure := _trade_off(title, curves, key, shown)):
                files[f"{stem}_trade_off.png"] = plots.encoded(figure)
    pictures = plots.replace_pictures(reports_dir, f"{re.escape(name)}_by_.*", files)
    path = reports_dir / f"{name}_sweep.md"
    if not keys or not metrics:
        path.unlink(missing_ok=True)  # An earlier one would pass for this sweep's.
        return []
    write_atomically(path, as_markdown([_layout(tables, rows, keys, metrics)]))
    return [path, *pictures]


def _names(row: Row) -> list[str]:
    """At another rate, Sym-40% would be a wrong name, so there it is sym40."""
    run, changed = row.run, any(key.startswith("annotation.") for key in row.run.overrides)
    labels = run.name("annotation") if changed else run.display["annotation"]["label"]
    dataset = run.display["dataset"]["label"]
    return [dataset, CONTROL, row.label] if row.control else [dataset, labels, run.method_label]


def _was_varied(rows: Sequence[Row], key: str) -> bool:
    """A setting that some blocks of a grid only fix at one value makes no curve."""
    return len({repr(x.run.overrides[key]) for x in rows if key in x.run.overrides}) > 1


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if _is_number(value) else (0, setting_text(value))


def _layout(
    tables: Sequence[Table], rows: Sequence[Row], keys: Sequence[str], metrics: Sequence[Metric]
) -> Layout:
    def line(row: Row) -> Line:
        values = [
            row.run.setting(x) if x.startswith(OF_THE_DATA) or not row.control else None
            for x in keys
        ]
        texts = [NO_VALUE if value is None else setting_text(value) for value in values]
        # The best mark is within one table, so it would mislead in a list of several.
        scores = [replace(measured(row, metric), style="") for metric in metrics]
        return [
            *plain(*_names(row), *texts),
            *scores,
            Field(NO_VALUE if row.control else row.count),
        ]

    stubs = ["Dataset", "Labels", "Method", *keys]
    headings = plain(*stubs, *(metric.with_arrow for metric in metrics), "n")
    controls = {
        tuple(line(row)): None for table in tables if table.run.space for row in table.controls
    }
    blocks = [Block([headings], [*map(line, rows), *map(list, controls)])]
    return Layout(
        tables[0].name, _conditions(rows, keys), joint_caption(tables), len(stubs), blocks
    )


def _conditions(rows: Sequence[Row], keys: Sequence[str]) -> str:
    """Describe what the rows share, where `keys` are the settings in which they differ."""
    fixed = {key: x for row in rows for key, x in row.run.changes.items()}
    fixed = {key: x for key, x in fixed.items() if key not in (*keys, *rows[0].run.subset)}
    return ", ".join(filter(None, [rows[0].run.conditions, brief_overrides(fixed)]))


def _curves(rows: Sequence[Row], key: str, keys: Sequence[str]) -> Curves:
    def label(row: Row) -> str:
        others = {k: row.run.overrides[k] for k in keys if k != key and k in row.run.overrides}
        return ", ".join(filter(None, [*_names(row), describe_overrides(others)]))

    return grouped((row for row in rows if row.done and key in row.run.overrides), label)


def _title(name: str, curves: Curves, key: str) -> str:
    if not (rows := [row for curve in curves.values() for row in curve]):
        return name
    seeds = span([len(row.done) for row in rows])
    over = "One seed." if seeds == "1" else f"Mean ± SD over {seeds} seeds."
    return f"{name}: {_conditions(rows, [key, *swept_in(row.run for row in rows)])}. {over}"


def _panels(title: str, count: int, curves: Curves) -> tuple[Figure, list[Axes]]:
    """Leave room for a legend with a line for each curve."""
    figure, each = plots.panels(title, (7.5 / min(2, count), 2.7), count, 2)
    figure.set_figheight(figure.get_figheight() + 0.2 * len(curves))
    for axes in each:
        axes.grid(alpha=0.3)
    return figure, each


def _scores(curve: Sequence[Row], metric: Metric) -> tuple[list[float], list[float]]:
    """Return the means and the spreads. A missing mean is NaN, which is not drawn."""
    entries = [row.entries.get(metric.name) for row in curve]
    return [x.mean if x else float("nan") for x in entries], [(x and x.std) or 0 for x in entries]


def _against_setting(title: str, curves: Curves, key: str, shown: Sequence[Metric]) -> Figure:
    figure, each = _panels(title, len(shown), curves)
    values = [row.run.setting(key) for curve in curves.values() for row in curve]
    numeric = bool(values) and all(map(_is_number, values))
    for axes, metric in zip(each, shown, strict=True):
        for label, curve in curves.items():
            x = [
                row.run.setting(key) if numeric else setting_text(row.run.setting(key))
                for row in curve
            ]
            axes.errorbar(x, *_scores(curve, metric), fmt="o-" if numeric else "o", label=label)
        if numeric:
            ticks = sorted(set(values))[:: 1 + len(set(values)) // 9]
            plots.set_ticks(axes, ticks, 0 < LOG_AXIS_RATIO * min(values) <= max(values))
        axes.set(xlabel=key, ylabel=metric.with_arrow)
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside lower center")
    return figure


def _trade_off(title: str, curves: Curves, key: str, shown: Sequence[Metric]) -> Figure | None:
    """Plot what consistency costs in distance and coverage, with each point's weight beside it."""
    named = {metric.name: metric for metric in shown}
    costs = [named[name] for name in ("cw_fid", "cw_coverage") if name in named]
    if not costs or "consistency" not in named:
        return None
    figure, each = _panels(title, len(costs), curves)
    for axes, metric in zip(each, costs, strict=True):
        for label, curve in curves.items():
            (x, across), (y, up) = _scores(curve, metric), _scores(curve, named["consistency"])
            axes.errorbar(x, y, up, across, fmt="o-", elinewidth=0.5, label=label)
            for row, at in zip(curve, zip(x, y, strict=True), strict=True):
                weight = setting_text(row.run.setting(key))
                axes.annotate(weight, at, (4, -10), textcoords="offset points")
        axes.set(xlabel=metric.with_arrow, ylabel=named["consistency"].with_arrow)
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside lower center")
    return figure
