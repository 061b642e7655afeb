"""What a sweep prints and writes when it ends."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchmark.files import write_atomically
from benchmark.planning.plan import Plan
from benchmark.reporting import formats
from benchmark.reporting.latex import floats
from benchmark.reporting.layout import Layout
from benchmark.reporting.markdown import as_markdown
from benchmark.reporting.paper_tables import PAPER_TABLES
from benchmark.reporting.results import Run, read_runs
from benchmark.reporting.table import Table, build_tables
from benchmark.runs.survey import Standing
from benchmark.terminal import print_table


def show_results(paths: Sequence[Path], title: str) -> None:
    _print(build_tables(read_runs(paths), title))


def write_grid_report(plan: Plan, standings: Sequence[Standing]) -> None:
    """Of the cells that are done, if there are any, with the others' states."""
    from benchmark.reporting.figures import FIGURES  # here, so a lone cell skips matplotlib

    runs = [Run.of_folder(one.folder, one.state) for one in standings]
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
    tables = build_tables(runs, title, metrics)
    _write_tables(tables, reports_dir, name)
    for path in write_pictures(tables, reports_dir, name):
        print(f"Picture: {path}")


def write_layouts(layouts: Sequence[Layout], csv: str, reports_dir: Path, name: str) -> None:
    _write({"tex": floats(layouts), "md": as_markdown(layouts), "csv": csv}, reports_dir, name)


def write_pictures(tables: Sequence[Table], reports_dir: Path, name: str) -> list[Path]:
    """Each table's samples, and whatever its methods show of themselves."""
    from benchmark.reporting.drawing import png
    from benchmark.reporting.exhibits import exhibit_figures
    from benchmark.reporting.pictures import samples_png, sizes_together

    shown = {key for table in tables for row in table.rows for x in row.runs for key in x.exhibits}
    kinds, written = "|".join(map(re.escape, {"samples", "transition", *shown})), []
    for earlier in reports_dir.iterdir():  # or they would pass for this report's pictures
        if re.fullmatch(rf"{re.escape(name)}_({kinds})(_\d+)?\.png", earlier.name):
            earlier.unlink(missing_ok=True)
    for number, table in enumerate(sizes_together(tables), start=1):
        exhibits = {kind: png(figure) for kind, figure in exhibit_figures(table).items()}
        for kind, picture in {"samples": samples_png(table), **exhibits}.items():
            if picture:
                written += [reports_dir / f"{name}_{kind}{f'_{number}' if number > 1 else ''}.png"]
                write_atomically(written[-1], picture)
    return written


def _write_tables(tables: Sequence[Table], reports_dir: Path, name: str) -> None:
    _print(tables)
    if paper := PAPER_TABLES.get(name):
        write_layouts(
            paper.layouts(tables), formats.as_csv(tables, paper.number), reports_dir, name
        )
    else:
        texts = {"tex": formats.latex(tables), "md": formats.markdown(tables)}
        _write(texts | {"csv": formats.as_csv(tables)}, reports_dir, name)
    print(f"Tables:  {reports_dir / name}.tex, .md and .csv")


def _write(texts: dict[str, str], reports_dir: Path, name: str) -> None:
    for suffix, text in texts.items():
        write_atomically(reports_dir / f"{name}.{suffix}", text)


def _print(tables: Sequence[Table]) -> None:
    for table in tables:
        print(f"\n{table.title}")
        print_table(formats.terminal(table))
        print(textwrap.fill(table.caption, 80), end="\n\n", flush=True)
