"""The full report's sections: which runs each shows, and the files that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.config.cell import settings_id
from benchmark.reporting.figures import FigureSet, Picture, write_table_pictures
from benchmark.reporting.layout import METHODS_DOWN, Layout, lay_out
from benchmark.reporting.missing_cells import GridRuns, sweep_command
from benchmark.reporting.results import Run, section_of
from benchmark.reporting.table import Table
from benchmark.reporting.table_files import FLOAT, FULL, TABULAR, GridTable, write_files

ABLATION = GridTable("lambda", "Ablation of Eq. 18's lambda", ("cw_fid", "consistency", "accuracy"))
WHY_LAMBDA = (
    "At lambda 1, which is Eq. 11 as printed, the given label keeps at least half of the target's "
    "weight, however sure the model is that it is wrong."
)


@dataclass(frozen=True)
class Section:
    """`name` is its anchor, and `findings` holds paragraphs by their lead-ins."""

    name: str
    title: str
    grid_runs: GridRuns | None = None
    layouts: list[Layout] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: dict[str, str] = field(default_factory=dict)

    @property
    def commands(self) -> list[str]:
        return list(map(sweep_command, self.grid_runs.fills)) if self.grid_runs else []


def table_section(
    paper: GridTable, runs: Sequence[Run], grid_runs: GridRuns, reports_dir: Path
) -> Section:
    """Other methods join the paper's columns. Other settings get a table below, beside those."""
    own = grid_runs.runs
    known = {run.id for run in own}
    extra = [run for run in _belonging(paper, runs, own) if run.id not in known]
    aside = [run for run in extra if _is_aside(run, own)]
    main = [*own, *(run for run in extra if not _is_aside(run, own))]
    labels = set(map(_labels, aside))
    beside = [run for run in own if run.state == "done" and _labels(run) in labels]

    tables, whole = paper.tables(main), paper.tables([*main, *aside])
    further = paper.tables([*beside, *aside], f"{paper.title}, further runs")
    layouts = [*paper.layouts(tables), *lay_out(further, METHODS_DOWN)]
    if _cells_done(aside) > _cells_done(main):  # The paper's own cells would be mostly gaps.
        tables = paper.tables([run for run in (*main, *aside) if run.state == "done"])
    write_files(paper.files(whole, layouts) | paper.for_a_paper(tables), reports_dir, paper.name)
    if paper.number != 3:  # Its samples are Table 1's.
        write_table_pictures(whole, reports_dir, paper.name)
    return Section(paper.name, f"{paper.title}: {paper.about}", grid_runs, layouts)


def _cells_done(runs: Sequence[Run]) -> int:
    """Count the finished cells, whatever their seeds and settings."""
    parts = ("dataset", "annotation", "method")
    return len({tuple(map(run.name, parts)) for run in runs if run.state == "done"})


def _is_aside(run: Run, own: Sequence[Run]) -> bool:
    elsewhere = bool(own) and all(run.name("dataset") != x.name("dataset") for x in own)
    return run.is_variant or elsewhere


def _belonging(paper: GridTable, runs: Sequence[Run], own: Sequence[Run]) -> list[Run]:
    """Tables 2 and 3 also take Table 1's methods, on the labels that they have."""
    at_home = [run for run in runs if section_of(run) == paper.name]
    labels = set(map(_labels, [*own, *at_home]))

    def borrowed(run: Run) -> bool:
        changed = run.changes_to("method")
        shared = any(changed.items() <= other.changes_to("method").items() for other in at_home)
        fits = _labels(run) in labels and (not changed or shared)
        fits &= bool(run.metrics.keys() & (paper.metrics or ["fid"]))
        return fits and paper.name in run.declared.also_in

    sections = [(run, section_of(run)) for run in runs]
    return [x for x, at in sections if at == paper.name or (at == "table1" and borrowed(x))]


def _labels(run: Run) -> str:
    """Return an id that is equal for two runs that a table could set side by side."""
    return settings_id(run.settings | run.table_budget | {"seed": None, "method": None})


def figures_section(
    figures: FigureSet, runs: Sequence[Run], grid_runs: GridRuns, reports_dir: Path
) -> Section:
    at_home = [run for run in runs if section_of(run) == figures.grid]
    shown = [*grid_runs.runs, *at_home]
    pictures, layouts, notes = figures.write(shown, reports_dir), [], []
    if figures.grid == "cond_prior":
        grid = GridTable(figures.grid, figures.title)
        layouts = _write_if_any(grid, grid.tables(shown) if at_home else [], reports_dir)
    if grid_runs.states["done"] and not pictures:
        notes.append("These results lack the pictures that belong beside them.")
    if figures.grid == "figure2" and {run.profile for run in shown} == {"quick"}:
        notes.append("Figures 3 and 4 are of CIFAR-10 and Imagenette, which profile quick lacks.")
    return Section(figures.grid, figures.title, grid_runs, layouts, pictures, notes)


def ablation_section(runs: Sequence[Run], grid_runs: GridRuns, reports_dir: Path) -> Section:
    """DELTA's usual cells are Table 1's too, so alone they make no table here."""

    def is_begun(table: Table) -> bool:
        return any(section_of(x) == ABLATION.name and x.state != "missing" for x in table.runs)

    at_home = [run for run in runs if section_of(run) == ABLATION.name]
    labels = set(map(_labels, at_home))
    methods = {run.name("method") for run in at_home}
    usual = [x for x in runs if x.name("method") in methods and _labels(x) in labels]
    shown = [*grid_runs.runs, *at_home, *(x for x in usual if not x.changes_to("method"))]
    layouts = _write_if_any(ABLATION, list(filter(is_begun, ABLATION.tables(shown))), reports_dir)
    return Section(ABLATION.name, ABLATION.title, grid_runs, layouts, notes=[WHY_LAMBDA])


def _write_if_any(grid: GridTable, tables: Sequence[Table], reports_dir: Path) -> list[Layout]:
    if tables:
        return grid.write(tables, reports_dir)
    for suffix in (FLOAT, TABULAR, FULL, ".md", ".csv"):  # Earlier ones would pass for current.
        (reports_dir / f"{grid.name}{suffix}").unlink(missing_ok=True)
    return []
