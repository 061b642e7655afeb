"""The reviewer's report of every table, figure and claim, as a web page and as a PDF."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.config.cell import settings_id
from benchmark.config.plan import PAPER_DATASETS
from benchmark.files import render_html, write_atomically
from benchmark.reporting.claims import claim_details, claim_summaries, claims_csv, findings
from benchmark.reporting.figures import FIGURES, FigureSet, Picture
from benchmark.reporting.formats import as_csv
from benchmark.reporting.grid_report import PAPER_TABLES, PaperTable, write_layouts, write_pictures
from benchmark.reporting.latex import PACKAGES, pages, tabular
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.layout import (
    METHODS_DOWN,
    STATE_STYLES,
    Block,
    Field,
    Layout,
    lay_out,
    plain,
)
from benchmark.reporting.main_table import FLOAT, FULL, TABULAR, MainTable
from benchmark.reporting.missing_cells import GridMatcher, GridRuns, sweep_command
from benchmark.reporting.results import Run, section_of
from benchmark.reporting.table import build_tables

log = logging.getLogger(__name__)

TITLE = "The DELTA paper's tables, figures and claims, beside our runs"

ENGINES = ("pdflatex", "lualatex", "xelatex")
TIMEOUT_SECONDS = 300
PREAMBLE = [
    r"\documentclass[a4paper]{article}",
    PACKAGES,
    r"\usepackage[margin=18mm]{geometry}",
    r"\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedbottom\sloppy",
]


@dataclass(frozen=True)
class Section:
    name: str  # its anchor
    title: str
    grid_runs: GridRuns | None = None
    layouts: list[Layout] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def commands(self) -> list[str]:
        return list(map(sweep_command, self.grid_runs.fills)) if self.grid_runs else []


def scale_note(runs: Sequence[Run], papers_cells: Sequence[Run]) -> str:
    done = [x for x in papers_cells if x.state == "done" and not x.changes]
    alike = [x for x in done if (x.profile, x.extractor) == ("paper", "inception")]
    at_scale = len({x.id_without() for x in alike if x.name("dataset") in PAPER_DATASETS})
    profiles = " and ".join(sorted({run.profile for run in runs}))
    said = f"This report is computed from {len(runs):,} result files, of profile {profiles}."
    if not at_scale:
        return f"{said} None repeats the paper's experiment, so none can confirm its numbers."
    return f"{said} {at_scale:,} of them repeat the paper's experiment."


def inventory(sections: Sequence[Section]) -> Layout:
    counted = [(one.title, one.grid_runs.states) for one in sections if one.grid_runs]
    states = [state for state in reversed(STATE_STYLES) if any(n[state] for _, n in counted)]
    lines = [
        plain(title, str(n["done"]))
        + [Field(str(n[x]), style=STATE_STYLES[x]) if n[x] else Field() for x in states]
        for title, n in counted
    ]
    headings = plain("", "Done", *map(str.capitalize, states))
    caption = (
        "A cell is one dataset, annotation, method and seed; tables share some. It is due at each "
        "seed that its neighbours in the table have. For results in another folder, add its "
        "results_dir to the commands below."
    )
    return Layout("Cells", "", caption, 1, [Block([headings], lines)])


def write_review(
    runs: Sequence[Run], matcher: GridMatcher, skipped: Sequence[Path], reports_dir: Path
) -> list[Section]:
    """All but the PDF."""
    grid_runs = {grid: matcher.gather(grid) for grid in (*PAPER_TABLES, *FIGURES)}
    parts = [_table(table, runs, grid_runs, reports_dir) for table in PAPER_TABLES.values()]
    parts += [_figures(one, runs, grid_runs[one.grid], reports_dir) for one in FIGURES.values()]

    found = findings({x.number: x.tables(grid_runs[x.name].runs) for x in PAPER_TABLES.values()})
    summaries, details = claim_summaries(found), claim_details(found)
    write_layouts([*summaries, *details], claims_csv(found), reports_dir, "claims")

    notes = [scale_note(runs, [run for name in PAPER_TABLES for run in grid_runs[name].runs])]
    notes += [f"Failed, and in no table: {name}" for name in matcher.other_failures()]
    notes += [
        f"Left out, as damaged or at odds with a copy: {x.parent.name}/{x.name}" for x in skipped
    ]
    first = Section("overview", "At a glance", None, [*summaries, inventory(parts)], notes=notes)
    sections = [first, *parts, Section("claims", "The claims, one by one", None, details)]
    write_atomically(reports_dir / "index.html", as_html(sections))
    return sections


def _table(
    paper: PaperTable, runs: Sequence[Run], grid_runs: dict[str, GridRuns], reports_dir: Path
) -> Section:
    """Other methods join the paper's columns. Other settings get a table below, beside those."""
    own = grid_runs[paper.name].runs
    known = {run.id_without() for run in own}
    extra = [run for run in _belonging(paper, runs, own) if run.id_without() not in known]
    aside = [run for run in extra if _is_aside(run, own)]
    apart = {run.id_without() for run in aside}
    main = [*own, *(run for run in extra if run.id_without() not in apart)]
    beside = [run for run in own if run.state == "done" and _labels(run) in map(_labels, aside)]

    tables = paper.tables(main)
    further = paper.tables([*beside, *aside], f"{paper.title}, further runs")
    layouts = [*paper.layouts(tables), *lay_out(further, METHODS_DOWN)]
    csv = as_csv(paper.tables([*main, *aside]), paper.number)
    if _cells_done(aside) > _cells_done(main):  # the paper's own cells would be mostly gaps
        tables = paper.tables([run for run in (*main, *aside) if run.state == "done"])
    write_layouts(layouts, csv, reports_dir, paper.name, paper.main_table(tables))
    if paper.number != 3:  # its samples are Table 1's
        write_pictures(paper.tables([*main, *aside]), reports_dir, paper.name)
    return Section(paper.name, f"{paper.title}: {paper.about}", grid_runs[paper.name], layouts)


def _cells_done(runs: Sequence[Run]) -> int:
    """Whatever their seeds and settings."""
    parts = ("dataset", "annotation", "method")
    return len({tuple(map(run.name, parts)) for run in runs if run.state == "done"})


def _is_aside(run: Run, own: Sequence[Run]) -> bool:
    elsewhere = bool(own) and all(run.name("dataset") != x.name("dataset") for x in own)
    return run.is_variant or elsewhere


def _belonging(paper: PaperTable, runs: Sequence[Run], own: Sequence[Run]) -> list[Run]:
    """Tables 2 and 3 also take Table 1's methods, on the labels that they have."""
    at_home = [run for run in runs if section_of(run) == paper.name]
    labels = set(map(_labels, [*own, *at_home]))

    def borrowed(run: Run) -> bool:
        changed = {key: x for key, x in run.overrides.items() if key.startswith("method.")}
        shared = any(changed.items() <= other.overrides.items() for other in at_home)
        fits = _labels(run) in labels and (not changed or shared)
        fits &= bool(run.metrics.keys() & (paper.metrics or ["fid"]))
        return fits and paper.name in run.declared.also_in

    sections = [(run, section_of(run)) for run in runs]
    return [x for x, at in sections if at == paper.name or (at == "table1" and borrowed(x))]


def _labels(run: Run) -> str:
    """Equal for two runs that a table could set side by side."""
    return settings_id(run.settings | run.table_budget | {"seed": None, "method": None})


def _figures(
    figures: FigureSet, runs: Sequence[Run], grid_runs: GridRuns, reports_dir: Path
) -> Section:
    at_home = [run for run in runs if section_of(run) == figures.grid]
    shown = list({run.id_without(): run for run in (*grid_runs.runs, *at_home)}.values())
    pictures, layouts, notes = figures.write(shown, reports_dir), [], []
    if figures.grid == "cond_prior" and at_home:
        tables = build_tables(shown, figures.title)
        layouts = lay_out(tables, METHODS_DOWN)
        main = MainTable(figures.title, tables)
        write_layouts(layouts, as_csv(tables), reports_dir, figures.grid, main)
    elif figures.grid == "cond_prior":
        for suffix in (FLOAT, TABULAR, FULL, ".md", ".csv"):  # or they would pass for current
            (reports_dir / f"cond_prior{suffix}").unlink(missing_ok=True)
    if grid_runs.states["done"] and not pictures:
        notes.append("These results lack the pictures that belong beside them.")
    if figures.grid == "figure2" and {run.profile for run in shown} == {"quick"}:
        notes.append("Figures 3 and 4 are of CIFAR-10 and Imagenette, which profile quick lacks.")
    return Section(figures.grid, figures.title, grid_runs, layouts, pictures, notes)


def as_html(sections: Sequence[Section]) -> str:
    """One file that needs nothing: no script, and its pictures inside it."""
    return render_html(Path(__file__).with_name("page.html"), title=TITLE, sections=sections)


def as_document(sections: Sequence[Section]) -> str:
    """It takes the figures' PDF files from its own folder."""
    lines = [*PREAMBLE, r"\begin{document}", rf"{{\LARGE {latex_text(TITLE)}\par\bigskip}}"]
    for section in sections:
        opening = [rf"\section*{{{latex_text(section.title)}}}"]
        opening += [rf"{latex_text(note)}\par\medskip" for note in section.notes]
        for command in section.commands:
            typed = latex_text(command).replace("'", r"\char13{}")
            opening.append(rf"To run the cells that it lacks: \texttt{{{typed}}}\par\medskip")
        first, *rest = _pieces(section) or [[]]
        for piece in [[*opening, *first], *rest]:  # a heading stays with what it heads
            lines += [r"\begin{minipage}{\linewidth}", *piece, r"\end{minipage}\par\bigskip"]
    return "\n".join([*lines, r"\end{document}", ""])


def _pieces(section: Section) -> list[list[str]]:
    pieces = []
    for layout in section.layouts:
        parts = pages(layout)
        for number, page in enumerate(parts, start=1):
            title = latex_text(layout.title + (", continued" if number > 1 else ""))
            caption = [_small(layout.caption)] if number == len(parts) else []
            pieces.append([rf"\textbf{{{title}}}\par\medskip", *tabular(page), *caption])
    size = r"width=\linewidth,height=0.8\textheight,keepaspectratio"
    return pieces + [
        [rf"{{\centering\includegraphics[{size}]{{{one.name}.pdf}}\par}}", _small(one.caption)]
        for one in section.pictures
    ]


def _small(text: str) -> str:
    return rf"\par\medskip{{\footnotesize {latex_text(text)}\par}}"


def write_pdf(sections: Sequence[Section], reports_dir: Path) -> Path | None:
    """Failing costs a warning: the other formats hold the same."""
    source, target = reports_dir / "report.tex", reports_dir / "report.pdf"
    write_atomically(source, as_document(sections))
    target.unlink(missing_ok=True)  # or it would pass for this report's
    if (engine := next(filter(shutil.which, ENGINES), None)) is None:
        log.info("No PDF, since none of %s is installed.", ", ".join(ENGINES))
        return None
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
        try:
            ended = subprocess.run(
                [engine, *options, f"-output-directory={scratch}", source.name],
                cwd=reports_dir,
                env=os.environ | {"SOURCE_DATE_EPOCH": "0", "FORCE_SOURCE_DATE": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            log.warning("no PDF: %s took more than %d s on %s", engine, TIMEOUT_SECONDS, source)
            return None
        if ended.returncode:
            said = re.findall(r"^! (.*)", ended.stdout.decode(errors="replace"), re.MULTILINE)
            log.warning("no PDF: %s stopped on %s. %s", engine, source, "".join(said[:1]))
            return None
        write_atomically(target, (Path(scratch) / target.name).read_bytes())
    return target
