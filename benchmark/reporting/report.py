"""Printing tables and writing them, with their pictures, into the reports folder."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchmark.files import write_atomically
from benchmark.planning.plan import Plan
from benchmark.reporting import formats
from benchmark.reporting.results import Run, read_runs
from benchmark.reporting.table import Table, build_tables
from benchmark.runs.survey import Standing
from benchmark.terminal import print_table


def show_results(paths: Sequence[Path], title: str) -> None:
    _print(build_tables(read_runs(paths), title))


def write_grid_report(plan: Plan, standings: Sequence[Standing]) -> None:
    """Of the cells that are done, if there are any, with the others' states."""
    runs = [Run.of_folder(one.folder, one.state) for one in standings]
    if any(run.metrics for run in runs):
        write_report(runs, plan.site.reports_dir, plan.name, plan.grid.title, plan.grid.metrics)


def write_report(
    runs: Sequence[Run], reports_dir: Path, name: str, title: str, metrics: Sequence[str] = ()
) -> None:
    # Here, so that a lone cell need not wait for matplotlib.
    from benchmark.reporting.exhibits import exhibit_pngs
    from benchmark.reporting.pictures import samples_png

    tables = build_tables(runs, title, metrics)
    _print(tables)
    for suffix, render in {
        "tex": formats.latex,
        "md": formats.markdown,
        "csv": formats.as_csv,
    }.items():
        write_atomically(reports_dir / f"{name}.{suffix}", render(tables))
    print(f"Tables:  {reports_dir / name}.tex, .md and .csv")
    kinds = "|".join(map(re.escape, {"samples", *(key for run in runs for key in run.exhibits)}))
    for earlier in reports_dir.iterdir():  # or they would pass for this report's pictures
        if re.fullmatch(rf"{re.escape(name)}_({kinds})(_\d+)?\.png", earlier.name):
            earlier.unlink(missing_ok=True)
    for number, table in enumerate(tables, start=1):
        for kind, picture in {"samples": samples_png(table), **exhibit_pngs(table)}.items():
            if picture:
                path = reports_dir / f"{name}_{kind}{f'_{number}' if number > 1 else ''}.png"
                write_atomically(path, picture)
                print(f"Picture: {path}")


def _print(tables: Sequence[Table]) -> None:
    for table in tables:
        print(f"\n{table.title}")
        print_table(formats.terminal(table))
        print(textwrap.fill(table.caption, 80), end="\n\n", flush=True)
