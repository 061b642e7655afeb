"""The reviewer's report of every table, figure and claim, as a web page and as a PDF."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmark.config.plan import PAPER_DATASETS
from benchmark.reporting.claims import claim_details, claim_summaries, claims_csv, findings
from benchmark.reporting.figures import FIGURES
from benchmark.reporting.first_page import first_page
from benchmark.reporting.formats import as_markdown
from benchmark.reporting.latex import PACKAGES, full_floats, pages
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.layout import STATE_STYLES, Block, Field, Layout, plain
from benchmark.reporting.leaderboard import write_leaderboard
from benchmark.reporting.missing_cells import GridMatcher, sweep_command
from benchmark.reporting.results import SMOKE_TEST, Run
from benchmark.reporting.sections import (
    ABLATION,
    Section,
    ablation_section,
    figures_section,
    table_section,
)
from benchmark.reporting.table_files import FLOAT, PAPER_TABLES, write_files
from benchmark.support.files import render_html, write_atomically

log = logging.getLogger(__name__)

TITLE = "The DELTA paper's tables, figures and claims, beside our runs"
NO_VERDICT = f"Profile {SMOKE_TEST} is a smoke test, so no claim is put to its results."

ENGINES = ("pdflatex", "lualatex", "xelatex")
NO_ADJUSTBOX = "Install it with `tlmgr install adjustbox`, or with Debian's texlive-latex-extra."
TIMEOUT_SECONDS = 300
PREAMBLE = [
    r"\documentclass[a4paper]{article}",
    PACKAGES,
    r"\usepackage[margin=18mm]{geometry}",
    r"\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedbottom\sloppy",
]


def scale_note(runs: Sequence[Run], papers_cells: Sequence[Run]) -> str:
    alike = [x for x in papers_cells if x.state == "done" and x.repeats_the_paper]
    at_scale = len({x.id for x in alike if x.name("dataset") in PAPER_DATASETS})
    profiles = " and ".join(sorted({run.profile for run in runs}))
    said = f"This report is computed from {len(runs):,} result files, of profile {profiles}."
    if not at_scale:
        return f"{said} None repeats the paper's experiment, so none can confirm its numbers."
    return f"{said} {at_scale:,} of them repeat the paper's experiment."


def inventory(sections: Sequence[Section]) -> Layout:
    counted = [(one, one.grid_runs.states) for one in sections if one.grid_runs]
    states = [state for state in reversed(STATE_STYLES) if any(n[state] for _, n in counted)]
    lines = [
        plain(one.title, sweep_command([f"+grid={one.name}", "profile=paper"]), str(n["done"]))
        + [Field(str(n[x]), style=STATE_STYLES[x]) if n[x] else Field() for x in states]
        for one, n in counted
    ]
    headings = plain("", "To run it at the paper's scale", "Done", *map(str.capitalize, states))
    caption = (
        "A cell is one dataset, annotation, method and seed; tables share some. It is due at each "
        "seed that its neighbours in the table have. For results in another folder, add its "
        "results_dir to the commands below."
    )
    return Layout("Cells", "", caption, 2, [Block([headings], lines)])


def write_review(
    runs: Sequence[Run], matcher: GridMatcher, skipped: Sequence[Path], reports_dir: Path
) -> list[Section]:
    """Write every file but the PDF."""
    grid_runs = {grid: matcher.gather(grid) for grid in (*PAPER_TABLES, ABLATION.name, *FIGURES)}
    parts = [table_section(x, runs, grid_runs[x.name], reports_dir) for x in PAPER_TABLES.values()]
    parts.append(ablation_section(runs, grid_runs[ABLATION.name], reports_dir))
    parts += [figures_section(x, runs, grid_runs[x.grid], reports_dir) for x in FIGURES.values()]

    own = {
        number: paper.tables(grid_runs[paper.name].runs)
        for number, paper in enumerate(PAPER_TABLES.values(), start=1)
    }
    found = findings(own)
    summaries, details = claim_summaries(found), claim_details(found)
    layouts = [*summaries, *details]
    texts = {FLOAT: full_floats(layouts), ".md": as_markdown(layouts), ".csv": claims_csv(found)}
    write_files(texts, reports_dir, "claims")

    notes = [scale_note(runs, [run for name in PAPER_TABLES for run in grid_runs[name].runs])]
    notes += [f"Failed, and in no table: {name}" for name in matcher.other_failures()]
    notes += [
        f"Left out, as damaged or at odds with a copy: {x.parent.name}/{x.name}" for x in skipped
    ]
    untested = [NO_VERDICT] if any(run.profile == SMOKE_TEST for run in runs) else []
    sections = [
        first_page(own, reports_dir),
        Section("overview", "At a glance", None, [*summaries, inventory(parts)], notes=notes),
        *parts,
        Section("claims", "The claims, one by one", None, details, notes=untested),
    ]
    write_leaderboard(runs, reports_dir)
    page = render_html(Path(__file__).with_name("page.html"), title=TITLE, sections=sections)
    write_atomically(reports_dir / "index.html", page)
    return sections


def as_document(sections: Sequence[Section]) -> str:
    """Return the report as LaTeX, which takes the figures' PDF files from its own folder."""
    lines = [*PREAMBLE, r"\begin{document}", rf"{{\LARGE {latex_text(TITLE)}\par\bigskip}}"]
    for section in sections:
        opening = [rf"\section*{{{latex_text(section.title)}}}"]
        for lead, text in section.findings.items():
            opening.append(rf"\textbf{{{latex_text(lead)}.}} {latex_text(text)}\par\medskip")
        opening += [rf"{latex_text(note)}\par\medskip" for note in section.notes]
        for command in section.commands:
            typed = latex_text(command).replace("'", r"\char13{}")
            opening.append(rf"To run the cells that it lacks: \texttt{{{typed}}}\par\medskip")
        first, *rest = _pieces(section) or [[]]
        for piece in [[*opening, *first], *rest]:  # A heading stays with what it heads.
            lines += [r"\begin{minipage}{\linewidth}", *piece, r"\end{minipage}\par\bigskip"]
    return "\n".join([*lines, r"\end{document}", ""])


def _pieces(section: Section) -> list[list[str]]:
    pieces = []
    for layout in section.layouts:
        title = latex_text(layout.title)
        for number, page in enumerate(pages(layout, layout.caption)):
            pieces.append(
                [rf"\textbf{{{title}{', continued' if number else ''}}}\par\medskip", *page]
            )
    share = 0.35 if section.findings else 0.8  # The first page's picture shares it with the text.
    size = rf"width=\linewidth,height={share}\textheight,keepaspectratio"
    for one in section.pictures:
        picture = rf"{{\centering\includegraphics[{size}]{{{one.name}.pdf}}\par}}"
        pieces.append([picture, rf"\par\medskip{{\footnotesize {latex_text(one.caption)}\par}}"])
    return pieces


def write_pdf(sections: Sequence[Section], reports_dir: Path) -> Path | None:
    """A failure is only a warning, since the other formats hold the same."""
    source, target = reports_dir / "report.tex", reports_dir / "report.pdf"
    write_atomically(source, as_document(sections))
    target.unlink(missing_ok=True)  # An earlier one would pass for this report's.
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
            why = "".join(said[:1])
            why += f"\n{NO_ADJUSTBOX}" if "adjustbox.sty" in why else ""
            log.warning("no PDF: %s stopped on %s. %s", engine, source, why)
            return None
        write_atomically(target, (Path(scratch) / target.name).read_bytes())
    return target
