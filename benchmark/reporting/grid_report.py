"""What a command prints and writes when its cells have ended."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmark.config.metadata import AS_WRITTEN
from benchmark.config.plan import Plan
from benchmark.reporting.captions import gaps, notes, short_caption, wrapped
from benchmark.reporting.formats import markdown, terminal
from benchmark.reporting.results import Run, read_runs
from benchmark.reporting.table import Table, build_tables
from benchmark.reporting.table_files import PAPER_TABLES, GridTable
from benchmark.runs.folder import labels_beside
from benchmark.runs.status import CellStatus
from benchmark.support.files import write_atomically
from benchmark.support.terminal import counted, print_table

log = logging.getLogger(__name__)


def conclude(plan: Plan, statuses: Sequence[CellStatus], failed: Sequence[CellStatus] = ()) -> int:
    """Report the results and the failures, and return the exit status."""
    try:
        if plan.shows_results and any(one.state == "done" for one in statuses):
            _report(plan, statuses)
    finally:  # A full disk stops the report too, and must not hide the failures.
        if failed:
            print(f"error: {len(failed)} failed. The same command retries.", file=sys.stderr)
        for one in failed:
            print(f"  {describe_failure(one)}", file=sys.stderr)
    return 1 if failed else 0


def describe_failure(status: CellStatus) -> str:
    folder = status.folder
    # The folder's traceback may be from an earlier attempt, which failed for another reason.
    has_traceback = status.reason and status.reason == folder.failure()
    details = f"\n    Traceback: {folder.error}" if has_traceback else ""
    return f"{folder.cell.title}: {status.reason or status.state}{details}"


def _report(plan: Plan, statuses: Sequence[CellStatus]) -> None:
    results = {one.folder: path for one in statuses if (path := one.folder.result())}
    if plan.writes_report:
        write_grid_report(plan, statuses)
    else:
        show_results(list(results.values()), plan.grid.title)
    for folder, path in results.items():
        if not plan.writes_report:
            print(f"Result: {path}")
        elif folder.cell.annotation.target == AS_WRITTEN and labels_beside(path).exists():
            print(f"Labels:  {labels_beside(path)}")


def show_results(paths: Sequence[Path], title: str) -> None:
    """Print runs that belong to no grid. Each one's notes go beside its result."""
    _print(build_tables(read_runs(paths), title))
    for path in paths:
        text, file = markdown(build_tables(read_runs([path]), title)), path.with_suffix(".md")
        try:
            if not (file.exists() and file.read_bytes() == text.encode()):
                write_atomically(file, text)
        except OSError as error:  # A finished run may be in a folder that can only be read.
            log.warning("cannot write the table's notes (%s)", error)
        else:
            print(f"Notes:  {file}{_warnings(text)}")


def write_grid_report(plan: Plan, statuses: Sequence[CellStatus]) -> None:
    """Report the cells that are done, if there are any, with the states of the others."""
    from benchmark.reporting.figures import FIGURES  # A lone cell need not import matplotlib.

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
            _write_tables(GridTable(figures.grid, figures.title, grid.metrics), shown, folder)
        for picture in figures.write(shown, folder):
            print(f"Figure:  {folder / picture.name}.png and .pdf")


def write_report(
    runs: Sequence[Run], reports_dir: Path, name: str, title: str, metrics: Sequence[str] = ()
) -> None:
    from benchmark.reporting import figures, sweep_report  # A lone cell need not import matplotlib.

    tables = _write_tables(GridTable(name, title, metrics), runs, reports_dir)
    for path in figures.write_table_pictures(tables, reports_dir, name):
        print(f"Picture: {path}")
    for path in sweep_report.write_sweep_report(tables, reports_dir, name):
        print(f"Swept:   {path}")


def _write_tables(grid: GridTable, runs: Sequence[Run], reports_dir: Path) -> list[Table]:
    """A grid of the paper's is laid out as the paper has it."""
    tables, stem = grid.tables(runs), reports_dir / grid.name
    _print(tables)
    layouts = PAPER_TABLES.get(grid.name, grid).write(tables, reports_dir)
    print(f"Tables:  {stem}.tex, .md and .csv")
    print(f"Notes:   {stem}.md{_warnings(' '.join(layout.caption for layout in layouts))}")
    return tables


def _warnings(text: str) -> str:
    """A short caption may have no room for the warnings, so the notes' line counts them."""
    count = text.count("WARNING:")
    return f", with {counted(count, 'warning')}" if count else ""


def _print(tables: Sequence[Table]) -> None:
    for table in tables:
        print(f"\n{table.title}")
        print_table(terminal(table))
        caption = short_caption(notes(table.runs, table.metric_names))
        print(*wrapped(caption), sep="\n", end="\n\n", flush=True)
    for gap in gaps([run for table in tables for run in table.runs]):
        log.warning("%s", gap)
