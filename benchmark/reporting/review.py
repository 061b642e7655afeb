"""The reviewer's report: every table, figure and claim, from a folder of results."""

from collections.abc import Sequence
from pathlib import Path

from benchmark.files import write_atomically
from benchmark.planning.cell import settings_id
from benchmark.reporting import claims_page, formats
from benchmark.reporting.claims import findings
from benchmark.reporting.contents import Section, inventory, scale_note
from benchmark.reporting.figures import FIGURES, FigureSet
from benchmark.reporting.gathering import Gathered, Gatherer
from benchmark.reporting.page import as_html
from benchmark.reporting.paper_tables import PAPER_TABLES, PaperTable, home
from benchmark.reporting.pivot import METHODS_DOWN, lay_out
from benchmark.reporting.report import write_layouts, write_pictures
from benchmark.reporting.results import Run
from benchmark.reporting.table import build_tables


def write_review(
    runs: Sequence[Run], gatherer: Gatherer, skipped: Sequence[Path], reports_dir: Path
) -> list[Section]:
    """All but the PDF."""
    gathered = {grid: gatherer.gather(grid) for grid in (*PAPER_TABLES, *FIGURES)}
    parts = [_table(table, runs, gathered, reports_dir) for table in PAPER_TABLES.values()]
    parts += [_figures(one, runs, gathered[one.grid], reports_dir) for one in FIGURES.values()]

    found = findings({x.number: x.tables(gathered[x.name].runs) for x in PAPER_TABLES.values()})
    summaries, details = claims_page.summaries(found), claims_page.details(found)
    write_layouts([*summaries, *details], claims_page.as_csv(found), reports_dir, "claims")

    notes = [scale_note(runs, [run for name in PAPER_TABLES for run in gathered[name].runs])]
    notes += [f"Failed, and in no table: {name}" for name in gatherer.other_failures()]
    notes += [
        f"Left out, as damaged or at odds with a copy: {x.parent.name}/{x.name}" for x in skipped
    ]
    first = Section("overview", "At a glance", None, [*summaries, inventory(parts)], notes=notes)
    sections = [first, *parts, Section("claims", "The claims, one by one", None, details)]
    write_atomically(reports_dir / "index.html", as_html(sections))
    return sections


def _table(
    paper: PaperTable, runs: Sequence[Run], gathered: dict[str, Gathered], reports_dir: Path
) -> Section:
    """Other methods join the paper's columns. Other settings get a table below, beside those."""
    own = gathered[paper.name].runs
    known = {run.id_without() for run in own}
    extra = [run for run in _belonging(paper, runs, own) if run.id_without() not in known]
    aside = [run for run in extra if _is_aside(run, paper, own)]
    apart = {run.id_without() for run in aside}
    main = [*own, *(run for run in extra if run.id_without() not in apart)]
    beside = [run for run in own if run.state == "done" and _labels(run) in map(_labels, aside)]

    tables = paper.tables(main)
    further = paper.tables([*beside, *aside], f"{paper.title}, further runs")
    layouts = [*paper.layouts(tables), *lay_out(further, METHODS_DOWN)]
    csv = formats.as_csv(paper.tables([*main, *aside]), paper.number)
    write_layouts(layouts, csv, reports_dir, paper.name)
    if paper.number != 3:  # its samples are Table 1's
        write_pictures(paper.tables([*main, *aside]), reports_dir, paper.name)
    return Section(paper.name, f"{paper.title}: {paper.about}", gathered[paper.name], layouts)


def _is_aside(run: Run, paper: PaperTable, own: Sequence[Run]) -> bool:
    elsewhere = bool(own) and all(run.name("dataset") != x.name("dataset") for x in own)
    # The figures' naive models would make Table 1 too wide. Table 2 has them as its control.
    return run.is_variant or elsewhere or (paper.number == 1 and FIGURES["figure2"].shows(run))


def _belonging(paper: PaperTable, runs: Sequence[Run], own: Sequence[Run]) -> list[Run]:
    """Tables 2 and 3 also take Table 1's methods, on the labels that they have."""
    at_home = [run for run in runs if home(run) == paper.name]
    labels = set(map(_labels, [*own, *at_home]))
    left_out = {2: ("vanilla", "edm"), 3: ("naive",)}.get(paper.number)

    def borrowed(run: Run) -> bool:
        changed = {key: x for key, x in run.overrides.items() if key.startswith("method.")}
        shared = any(changed.items() <= other.overrides.items() for other in at_home)
        fits = _labels(run) in labels and (not changed or shared)
        fits &= bool(run.metrics.keys() & (paper.metrics or ["fid"]))
        return fits and left_out is not None and run.name("method") not in left_out

    return [x for x in runs if home(x) == paper.name or (home(x) == "table1" and borrowed(x))]


def _labels(run: Run) -> str:
    """Equal for two runs that a table could set side by side."""
    return settings_id(run.settings | run.table_budget | {"seed": None, "method": None})


def _figures(
    figures: FigureSet, runs: Sequence[Run], gathered: Gathered, reports_dir: Path
) -> Section:
    at_home = [run for run in runs if home(run) == figures.grid]
    shown = list({run.id_without(): run for run in (*gathered.runs, *at_home)}.values())
    pictures, layouts, notes = figures.write(shown, reports_dir), [], []
    if figures.grid == "cond_prior" and at_home:
        tables = build_tables(shown, figures.title)
        layouts = lay_out(tables, METHODS_DOWN)
        write_layouts(layouts, formats.as_csv(tables), reports_dir, figures.grid)
    elif figures.grid == "cond_prior":
        for suffix in ("tex", "md", "csv"):  # or they would pass for this report's
            (reports_dir / f"cond_prior.{suffix}").unlink(missing_ok=True)
    if gathered.states["done"] and not pictures:
        notes.append("These results lack the pictures that belong beside them.")
    if figures.grid == "figure2" and {run.profile for run in shown} == {"quick"}:
        notes.append("Figures 3 and 4 are of CIFAR-10 and Imagenette, which profile quick lacks.")
    return Section(figures.grid, figures.title, gathered, layouts, pictures, notes)
