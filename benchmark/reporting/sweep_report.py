"""A sweep over settings: one table with a column for each, and the metrics plotted against them."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.config.swept import setting_text
from benchmark.reporting.columns import Metric
from benchmark.reporting.formats import as_markdown
from benchmark.reporting.layout import CONTROL, NO_VALUE, Block, Field, Layout, Line, plain
from benchmark.reporting.plots import DOTS_PER_INCH, png, styled
from benchmark.reporting.results import Run, brief_overrides, describe_overrides, swept_in
from benchmark.reporting.spaces import about_gaussian, about_images, about_space
from benchmark.reporting.table import Row, Table
from benchmark.support.files import write_atomically

PLOTTED = ("cw_fid", "consistency", "cw_coverage", "accuracy")  # where a table has more metrics
LOG_AXIS_RATIO = 20


@dataclass(frozen=True)
class _Point:
    table: Table
    row: Row

    @property
    def run(self) -> Run:
        return self.row.runs[0]

    def value(self, key: str) -> Any:
        return self.run.setting(key)

    def names(self) -> list[str]:
        """At another rate, Sym-40% would be a wrong name, so there it is sym40."""
        run, changed = self.run, any(key.startswith("annotation.") for key in self.run.overrides)
        labels = run.name("annotation") if changed else run.display["annotation"]["label"]
        return [self.table.dataset, labels, run.method_label]


def write_sweep_report(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Nothing is written unless some setting has several values."""
    points = [_Point(table, row) for table in tables for row in table.rows]
    keys = swept_in(point.run for point in points)
    metrics = list({metric.name: metric for table in tables for metric in table.metrics}.values())
    for earlier in reports_dir.iterdir():  # or they would pass for this sweep's
        if re.fullmatch(rf"{re.escape(name)}_(sweep\.md|by_.*\.png)", earlier.name):
            earlier.unlink(missing_ok=True)
    if not keys or not metrics:
        return []
    points.sort(key=lambda point: [point.names(), *(_order(point.value(key)) for key in keys)])
    files: dict[str, str | bytes] = {"sweep.md": as_markdown([_layout(points, keys, metrics)])}
    shown = [metric for metric in metrics if metric.name in PLOTTED or len(metrics) <= 4]
    with styled():
        for key in [key for key in keys if shown and _was_varied(points, key)]:
            lines, safe = _lines(points, key, keys), re.sub(r"[^\w.]", "_", key)
            files[f"by_{safe}.png"] = png(_against_setting(lines, key, shown))
            if key.endswith("guidance") and (figure := _trade_off(lines, key, shown)):
                files[f"by_{safe}_trade_off.png"] = png(figure)
    for suffix, content in files.items():
        write_atomically(reports_dir / f"{name}_{suffix}", content)
    return [reports_dir / f"{name}_{suffix}" for suffix in files]


def _was_varied(points: Sequence[_Point], key: str) -> bool:
    """As against one that only some blocks of a grid set, which makes no curve."""
    return len({repr(x.run.overrides[key]) for x in points if key in x.run.overrides}) > 1


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if _is_number(value) else (0, setting_text(value))


def _layout(points: Sequence[_Point], keys: Sequence[str], metrics: Sequence[Metric]) -> Layout:
    def line(point: _Point) -> Line:
        values = [NO_VALUE if (x := point.value(key)) is None else setting_text(x) for key in keys]
        scores = [_field(point.row, metric) for metric in metrics]
        return [*plain(*point.names(), *values), *scores, Field(point.row.count)]

    stubs = ["Dataset", "Labels", "Method", *keys]
    headings = plain(*stubs, *(metric.with_arrow for metric in metrics), "n")
    blocks = [Block([headings], [line(point) for point in points])]
    tables = list({point.table.subject: point.table for point in points}.values())
    if controls := [x for table in tables for x in _control_lines(table, keys, metrics)]:
        blocks.append(
            Block([headings], [x for i, x in enumerate(controls) if x not in controls[:i]])
        )
    return Layout(tables[0].name, _conditions(points, keys), _caption(tables), len(stubs), blocks)


def _control_lines(table: Table, keys: Sequence[str], metrics: Sequence[Metric]) -> list[Line]:
    """With those of the swept settings that a control depends on."""
    run = table.rows[0].runs[0]
    about_data = ("space.", "dataset.", "evaluation.k", "evaluation.samples_per_class", "split")
    shown = [run.setting(key) if key.startswith(about_data) else None for key in keys]
    values = [NO_VALUE if x is None else setting_text(x) for x in shown]
    return [
        [*plain(table.dataset, CONTROL, row.label, *values), *scores, Field(NO_VALUE)]
        for row in (table.controls if run.space else [])
        if (scores := [_field(row, metric) for metric in metrics])
    ]


def _caption(tables: Sequence[Table]) -> str:
    """What holds for all the tables, and out of the rest what a reader must not miss."""
    said = [x for x in tables[0].sentences if all(x in table.sentences for table in tables)]
    for table in tables:
        runs, names = [x for row in table.rows for x in row.runs], [x.name for x in table.metrics]
        needed = [*about_space(runs, names), *about_gaussian(runs)]
        said += [f"{table.dataset}: {x}" for x in about_images(runs) if x not in said]
        said += [x for x in table.sentences if x in needed or x.startswith(("WARNING", "†"))]
    return " ".join(dict.fromkeys(said))


def _field(row: Row, metric: Metric) -> Field:
    if (entry := row.entries.get(metric.name)) is None:
        return Field(NO_VALUE)
    spread = "" if entry.std is None else f"± {metric.text(entry.std)}"
    return Field(metric.text(entry.mean), spread)


def _conditions(points: Sequence[_Point], keys: Sequence[str]) -> str:
    """What all of them share."""
    run = points[0].run
    fixed = {key: x for point in points for key, x in point.run.changes.items()}
    fixed = {key: x for key, x in fixed.items() if key not in (*keys, *run.subset)}
    parts = [run.conditions, brief_overrides(fixed)]
    return ", ".join(filter(None, parts))


def _lines(points: Sequence[_Point], key: str, keys: Sequence[str]) -> dict[str, list[_Point]]:
    """By label, the points that differ in `key` alone."""
    lines: dict[str, list[_Point]] = {}
    for point in [point for point in points if point.row.done and key in point.run.overrides]:
        others = {k: point.run.overrides[k] for k in keys if k != key and k in point.run.overrides}
        parts = filter(None, [*point.names(), describe_overrides(others)])
        lines.setdefault(", ".join(parts), []).append(point)
    return lines


def _panels(lines: dict[str, list[_Point]], count: int, key: str) -> tuple[Figure, list[Axes]]:
    across, points = min(2, count), [point for line in lines.values() for point in line]
    down = -(-count // across)
    size = (7.5, 2.7 * down + 0.8 + 0.2 * len(lines))
    figure = Figure(figsize=size, dpi=DOTS_PER_INCH, layout="constrained")
    if points:
        keys = [key, *swept_in(point.run for point in points)]
        seeds = " to ".join(
            map(str, sorted({f(len(x.row.done) for x in points) for f in (min, max)}))
        )
        title = f"{points[0].table.name}: {_conditions(points, keys)}. "
        title += "One seed." if seeds == "1" else f"Mean ± SD over {seeds} seeds."
        figure.suptitle(textwrap.fill(title, 95), size=9)
    return figure, [figure.add_subplot(down, across, n + 1) for n in range(count)]


def _scores(line: Sequence[_Point], metric: Metric) -> tuple[list[float], list[float]]:
    """The means and the spreads. A gap is not drawn."""
    entries = [point.row.entries.get(metric.name) for point in line]
    return [x.mean if x else float("nan") for x in entries], [(x and x.std) or 0 for x in entries]


def _against_setting(lines: dict[str, list[_Point]], key: str, shown: Sequence[Metric]) -> Figure:
    figure, panels = _panels(lines, len(shown), key)
    values = [point.value(key) for line in lines.values() for point in line]
    numeric = bool(values) and all(map(_is_number, values))
    for axes, metric in zip(panels, shown, strict=True):
        for label, line in lines.items():
            x = [point.value(key) if numeric else setting_text(point.value(key)) for point in line]
            axes.errorbar(x, *_scores(line, metric), fmt="o-" if numeric else "o", label=label)
        if numeric and 0 < LOG_AXIS_RATIO * min(values) <= max(values):
            axes.set_xscale("log")
            axes.minorticks_off()
        if numeric:
            ticks = sorted(set(values))[:: 1 + len(set(values)) // 9]
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(xlabel=key, ylabel=metric.with_arrow)
        axes.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center")
    return figure


def _trade_off(lines: dict[str, list[_Point]], key: str, shown: Sequence[Metric]) -> Figure | None:
    """What consistency costs in distance and in coverage. Each point has its weight beside it."""
    named = {metric.name: metric for metric in shown}
    costs = [named[name] for name in ("cw_fid", "cw_coverage") if name in named]
    if not costs or "consistency" not in named:
        return None
    figure, panels = _panels(lines, len(costs), key)
    for axes, metric in zip(panels, costs, strict=True):
        for label, line in lines.items():
            (x, across), (y, up) = _scores(line, metric), _scores(line, named["consistency"])
            axes.errorbar(x, y, up, across, fmt="o-", elinewidth=0.5, label=label)
            for point, at in zip(line, zip(x, y, strict=True), strict=True):
                axes.annotate(
                    setting_text(point.value(key)), at, (4, -10), textcoords="offset points"
                )
        axes.set(xlabel=metric.with_arrow, ylabel=named["consistency"].with_arrow)
        axes.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center")
    return figure
