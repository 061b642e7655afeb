"""A sweep over settings: one table with a column for each, and the metrics plotted against them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from matplotlib.figure import Figure

from benchmark.config.swept import setting_text
from benchmark.reporting import plots
from benchmark.reporting.captions import span
from benchmark.reporting.columns import Metric
from benchmark.reporting.formats import as_markdown
from benchmark.reporting.layout import (
    NO_VALUE,
    Block,
    Layout,
    joint_caption,
    measured,
    plain,
)
from benchmark.reporting.results import brief_overrides, describe_overrides, grouped, swept_in
from benchmark.reporting.table import CONTROL, Row, Table
from benchmark.support.files import write_atomically

PLOTTED = ("cw_fid", "consistency", "cw_coverage", "accuracy")  # A plot has four panels at most.
LOG_AXIS_RATIO = 20
# A control's scores depend on these settings and on no others.
OF_THE_DATA = ("space.", "dataset.", "evaluation.k", "evaluation.samples_per_class", "split")
Curves: TypeAlias = dict[str, list[Row]]  # Each label has the rows that differ in one setting.
Panels: TypeAlias = list[tuple[Metric | None, Metric]]  # None puts the setting on the x axis.


def write_sweep_report(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Nothing is written unless some setting has several values."""
    rows = [row for table in tables for row in table.rows]
    keys = swept_in(row.run for row in rows)
    metrics = list({metric.name: metric for table in tables for metric in table.metrics}.values())
    rows.sort(key=lambda row: [_names(row), *(_order(row.run.setting(key)) for key in keys)])
    shown = [metric for metric in metrics if metric.name in PLOTTED or len(metrics) <= 4]
    named, files = {metric.name: metric for metric in shown}, {}
    costs = [named[name] for name in ("cw_fid", "cw_coverage") if name in named]
    with plots.styled():
        for key in [key for key in keys if shown and _was_varied(rows, key)]:
            curves, stem = _curves(rows, key, keys), f"{name}_by_" + re.sub(r"[^\w.]", "_", key)
            kinds: dict[str, Panels] = {f"{stem}.png": [(None, metric) for metric in shown]}
            if key.endswith("guidance") and costs and "consistency" in named:
                kinds[f"{stem}_trade_off.png"] = [(cost, named["consistency"]) for cost in costs]
            for file, panels in kinds.items():
                files[file] = plots.encoded(_figure(tables[0].name, curves, key, panels))
    pictures = plots.replace_pictures(reports_dir, f"{re.escape(name)}_by_.*", files)
    path = reports_dir / f"{name}_sweep.md"
    if not keys or not metrics:
        path.unlink(missing_ok=True)  # An earlier one would pass for this sweep's.
        return []
    write_atomically(path, as_markdown([_layout(tables, rows, keys, metrics)]))
    return [path, *pictures]


def _names(row: Row) -> list[str]:
    """At another rate, Sym-40% would be a wrong name, so there it is sym40."""
    run, changed = row.run, row.run.changes_to("annotation")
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
    def line(row: Row) -> tuple[str, ...]:
        own = {x: row.run.setting(x) for x in keys if x.startswith(OF_THE_DATA) or not row.control}
        texts = [NO_VALUE if own.get(x) is None else setting_text(own[x]) for x in keys]
        fields = [measured(row, metric) for metric in metrics]
        # The style is dropped, since rows of different tables are not ranked.
        scores = [f"{one.text} {one.note}" for one in fields]
        return *_names(row), *texts, *scores, NO_VALUE if row.control else row.count

    stubs = ["Dataset", "Labels", "Method", *keys]
    headings = plain(*stubs, *(metric.with_arrow for metric in metrics), "n")
    controls = dict.fromkeys(line(x) for table in tables if table.run.space for x in table.controls)
    block = Block([headings], [plain(*texts) for texts in (*map(line, rows), *controls)])
    subject = _conditions(rows, keys)
    return Layout(tables[0].name, subject, joint_caption(tables), len(stubs), [block])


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


def _scores(curve: Sequence[Row], metric: Metric) -> tuple[list[float], list[float]]:
    """Return the means and the spreads. A missing mean is NaN, which is not drawn."""
    entries = [row.entries.get(metric.name) for row in curve]
    return [x.mean if x else float("nan") for x in entries], [(x and x.std) or 0 for x in entries]


def _figure(name: str, curves: Curves, key: str, panels: Panels) -> Figure:
    """Where one metric is plotted against another, each point has its setting beside it."""
    inches = 7.5 / min(2, len(panels)), 2.7
    figure, each = plots.panels(_title(name, curves, key), inches, len(panels), 2)
    figure.set_figheight(figure.get_figheight() + 0.2 * len(curves))  # The legend needs room.
    values = {label: [row.run.setting(key) for row in curve] for label, curve in curves.items()}
    numeric = bool(values) and all(_is_number(x) for some in values.values() for x in some)
    for axes, (cost, metric) in zip(each, panels, strict=True):
        for label, curve in curves.items():
            texts, (y, up) = list(map(setting_text, values[label])), _scores(curve, metric)
            settings = values[label] if numeric else texts
            x, across = _scores(curve, cost) if cost else (settings, None)
            axes.errorbar(x, y, up, across, "o-" if numeric else "o", elinewidth=0.8, label=label)
            for text, left, top in zip(texts, x, y, strict=True) if cost else ():
                axes.annotate(text, (left, top), (4, -10), textcoords="offset points")
        if numeric and not cost:
            ticks = sorted({x for some in values.values() for x in some})
            is_wide = 0 < LOG_AXIS_RATIO * ticks[0] <= ticks[-1]
            plots.set_ticks(axes, ticks[:: 1 + len(ticks) // 9], is_wide)
        axes.set(xlabel=cost.with_arrow if cost else key, ylabel=metric.with_arrow)
        axes.grid(alpha=0.3)
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside lower center")
    return figure
