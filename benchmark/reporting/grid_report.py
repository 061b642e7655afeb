"""The tables and pictures of one grid: what a sweep prints and writes when it ends."""

import re
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark.config.metadata import AS_WRITTEN
from benchmark.config.plan import Plan
from benchmark.reporting.formats import as_csv, as_markdown, latex, markdown, terminal
from benchmark.reporting.latex import floats
from benchmark.reporting.layout import METRICS_DOWN, ONE_METRIC, Arrangement, Layout, lay_out
from benchmark.reporting.main_table import FLOAT, FULL, MainTable
from benchmark.reporting.references import write_references
from benchmark.reporting.results import Run, read_runs
from benchmark.reporting.table import Table, build_tables
from benchmark.runs.folder import labels_beside
from benchmark.runs.status import CellStatus
from benchmark.support.files import write_atomically
from benchmark.support.terminal import print_table

TABLE_4_METRICS = ("fid", "is", "labels_before", "labels_after", "accuracy")
METHODS_ACROSS = Arrangement(("dataset", "annotation", "metric"), ("method",))


@dataclass(frozen=True)
class PaperTable:
    number: int
    about: str
    arrangement: Arrangement
    metrics: tuple[str, ...] = ()  # all that were measured, if empty

    @property
    def name(self) -> str:
        """Of its grid and its files."""
        return f"table{self.number}"

    @property
    def title(self) -> str:
        return f"Table {self.number}"

    def tables(self, runs: Sequence[Run], title: str | None = None) -> list[Table]:
        return build_tables(runs, title or self.title, self.metrics)

    def layouts(self, tables: Sequence[Table]) -> list[Layout]:
        return lay_out(tables, self.arrangement, self.number)

    def main_table(self, tables: Sequence[Table]) -> MainTable:
        return MainTable(self.about, tables, self.arrangement, self.number)


PAPER_TABLES = {
    table.name: table
    for table in (
        PaperTable(1, "Generation from weak labels", METRICS_DOWN),
        PaperTable(2, "Noise-robust diffusion baselines", METHODS_ACROSS),
        PaperTable(3, "Classification", ONE_METRIC, ("accuracy",)),
        PaperTable(4, "People's labels", Arrangement(("dataset",), ("metric",)), TABLE_4_METRICS),
        PaperTable(5, "The classifier's cost", Arrangement(("dataset", "metric"), ("method",))),
    )
}


def show_results(paths: Sequence[Path], title: str) -> None:
    _print(build_tables(read_runs(paths), title))


def write_grid_report(plan: Plan, statuses: Sequence[CellStatus]) -> None:
    """Of the cells that are done, if there are any, with the others' states."""
    from benchmark.reporting.figures import FIGURES  # here, so a lone cell skips matplotlib

    runs = [Run.of_folder(one.folder, one.state) for one in statuses]
    folder, name, grid = plan.site.reports_dir, plan.name, plan.grid
    if all(run.state != "done" for run in runs):
        return
    if name not in (*FIGURES, "figures"):
        write_report(runs, folder, name, grid.title, grid.metrics)
        return
    for figures in FIGURES.values() if name == "figures" else [FIGURES[name]]:
        shown = list(filter(figures.shows, runs)) if name == "figures" else runs
        if figures.grid == "cond_prior" and any(run.metrics for run in shown):
            _write_tables(build_tables(shown, figures.title, grid.metrics), folder, figures.grid)
        for picture in figures.write(shown, folder):
            print(f"Figure:  {folder / picture.name}.png and .pdf")


def write_report(
    runs: Sequence[Run], reports_dir: Path, name: str, title: str, metrics: Sequence[str] = ()
) -> None:
    from benchmark.reporting.sweep_report import write_sweep_report  # it imports matplotlib

    tables = build_tables(runs, title, metrics)
    _write_tables(tables, reports_dir, name)
    for path in write_pictures(tables, reports_dir, name):
        print(f"Picture: {path}")
    for path in write_sweep_report(tables, reports_dir, name):
        print(f"Swept:   {path}")


def write_layouts(
    layouts: Sequence[Layout], csv: str, reports_dir: Path, name: str, main: MainTable | None = None
) -> None:
    texts = {FLOAT: floats(layouts), ".md": as_markdown(layouts), ".csv": csv}
    _write(texts, reports_dir, name, main)


def write_pictures(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Each table's samples, and whatever its methods show of themselves."""
    from benchmark.reporting.figures import samples_png, sizes_together
    from benchmark.reporting.plots import method_figures, png

    shown = {key for table in tables for row in table.rows for x in row.runs for key in x.exhibits}
    kinds, written = "|".join(map(re.escape, {"samples", "transition", *shown})), []
    for earlier in reports_dir.iterdir():  # or they would pass for this report's pictures
        if re.fullmatch(rf"{re.escape(name)}_({kinds})(_\d+)?\.png", earlier.name):
            earlier.unlink(missing_ok=True)
    for number, table in enumerate(sizes_together(tables), start=1):
        drawn = {kind: png(figure) for kind, figure in method_figures(table).items()}
        for kind, picture in {"samples": samples_png(table), **drawn}.items():
            if picture:
                written += [reports_dir / f"{name}_{kind}{f'_{number}' if number > 1 else ''}.png"]
                write_atomically(written[-1], picture)
    return written


def _write_tables(tables: Sequence[Table], reports_dir: Path, name: str) -> None:
    _print(tables)
    if paper := PAPER_TABLES.get(name):
        csv = as_csv(tables, paper.number)
        write_layouts(paper.layouts(tables), csv, reports_dir, name, paper.main_table(tables))
    else:
        texts = {FLOAT: latex(tables), ".md": markdown(tables), ".csv": as_csv(tables)}
        _write(texts, reports_dir, name, MainTable(tables[0].name if tables else name, tables))
    print(f"Tables:  {reports_dir / name}.tex, .md and .csv")


def _write(texts: dict[str, str], reports_dir: Path, name: str, main: MainTable | None) -> None:
    """A main table takes the plain name, and the LaTeX with all runs and notes goes beside it."""
    if main:
        texts = texts | {FULL: texts[FLOAT]} | main.files(name)
        write_references(reports_dir)
    for suffix, text in texts.items():
        write_atomically(reports_dir / f"{name}{suffix}", text)


def _print(tables: Sequence[Table]) -> None:
    for table in tables:
        print(f"\n{table.title}")
        print_table(terminal(table))
        print(textwrap.fill(table.caption, 80), end="\n\n", flush=True)


def conclude(plan: Plan, statuses: Sequence[CellStatus], failed: Sequence[CellStatus] = ()) -> int:
    """Returns the exit status."""
    try:
        if plan.shows_results and any(one.state == "done" for one in statuses):
            _report(plan, statuses)
    finally:  # a full disk stops the report too, and must not hide these
        if failed:
            print(f"error: {len(failed)} failed. The same command retries.", file=sys.stderr)
        for one in failed:
            print(f"  {describe_failure(one)}", file=sys.stderr)
    return 1 if failed else 0


def describe_failure(status: CellStatus) -> str:
    folder = status.folder
    has_traceback = status.reason and status.reason == folder.failure()  # and no earlier one
    details = f"\n    Traceback: {folder.error}" if has_traceback else ""
    return f"{folder.cell.title}: {status.reason or status.state}{details}"


def _report(plan: Plan, statuses: Sequence[CellStatus]) -> None:
    if plan.writes_report:
        write_grid_report(plan, statuses)
        for one in statuses:
            result = one.folder.cell.annotation.target == AS_WRITTEN and one.folder.result()
            if result and labels_beside(result).exists():
                print(f"Labels:  {labels_beside(result)}")
        return
    results = [path for one in statuses if (path := one.folder.result())]
    show_results(results, plan.grid.title)
    for path in results:
        print(f"Result: {path}")
