"""The report as a LaTeX document, and as a PDF where there is an engine."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from benchmark.files import write_atomically
from benchmark.reporting.contents import TITLE, Section
from benchmark.reporting.latex import PACKAGES, latex_text, pages, tabular

log = logging.getLogger(__name__)

ENGINES = ("pdflatex", "lualatex", "xelatex")
TIMEOUT_SECONDS = 300
PREAMBLE = [
    r"\documentclass[a4paper]{article}",
    PACKAGES,
    r"\usepackage[margin=18mm]{geometry}",
    r"\setlength{\parindent}{0pt}\setlength{\parskip}{6pt}\raggedbottom\sloppy",
]


def as_document(sections: Sequence[Section]) -> str:
    """It takes the figures' PDF files from its own folder."""
    lines = [*PREAMBLE, r"\begin{document}", rf"{{\LARGE {latex_text(TITLE)}\par\bigskip}}"]
    for section in sections:
        opening = [rf"\section*{{{latex_text(section.title)}}}"]
        opening += [rf"{latex_text(note)}\par\medskip" for note in section.notes]
        for command in section.commands:
            typed = latex_text(command).replace("--", "-{}-").replace("'", r"\char13{}")
            opening.append(rf"To run the cells that it lacks: \texttt{{{typed}}}\par\medskip")
        first, *rest = _pieces(section) or [[]]
        for piece in [[*opening, *first], *rest]:  # a heading stays with what it heads
            lines += [r"\begin{minipage}{\linewidth}", *piece, r"\end{minipage}\par\bigskip"]
    text = unicodedata.normalize("NFC", "\n".join([*lines, r"\end{document}", ""]))
    return re.sub(r"[^\n -~]", lambda found: _settable(found[0]), text)


def _settable(character: str) -> str:
    """pdflatex stops at a letter that its fonts lack, so that one is spelt out."""
    parts = unicodedata.normalize("NFD", character)
    is_accented = character <= "\u017e" and parts[0].isascii() and "\u0328" not in parts
    if is_accented or character in "\u00df\u00e6\u00c6\u00f8\u00d8\u0142\u0141\u0153\u0152":
        return character
    return f"(U+{ord(character):04X})"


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
