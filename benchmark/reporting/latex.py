"""Writing a laid-out table as LaTeX.

Nothing is left out to make a table fit. A long one is continued in another float, and adjustbox
scales down whatever is still wider than the line or taller than the page.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from benchmark.reporting.latex_escapes import latex_text, spelt_out
from benchmark.reporting.layout import Block, Field, Layout, Line

PACKAGES = r"\usepackage{booktabs,adjustbox}"
NEEDS = f"% Needs {PACKAGES}"
LINES_A_PAGE = 46
COLUMN_CHARACTERS = 48  # A table with longer lines spans both columns of a paper.
PAGE_CHARACTERS = 135  # In a table with longer lines, notes go under their numbers.
HEADING_CHARACTERS, LABEL_CHARACTERS = 13, 42  # Longer ones are wrapped.
_STYLES = {
    **dict.fromkeys(["best", "holds"], r"\textbf"),
    **dict.fromkeys(["quoted", "missing", "open"], r"\textit"),
    **dict.fromkeys(["second", "failed", "fails"], r"\underline"),
    "running": r"\textsf",
}


def full_floats(layouts: Sequence[Layout]) -> str:
    """Each float's caption is its table's title, and the notes go below the table."""
    lines = [line for x in layouts for line in floats(x, f"{x.title}.", notes=x.caption)]
    return "\n".join([NEEDS, *lines, ""])


def floats(layout: Layout, caption: str, label: str = "", notes: str = "") -> list[str]:
    kind = "table*" if notes or _characters(layout) > COLUMN_CHARACTERS else "table"
    top = [rf"\caption{{{latex_text(caption)}}}", *([rf"\label{{{label}}}"] if label else [])]
    lines = []
    for page in pages(layout, notes):
        lines += [rf"\begin{{{kind}}}[tp]", *top, r"\medskip", *page, rf"\end{{{kind}}}"]
        top = [r"\addtocounter{table}{-1}\caption{Continued.}"]
    return lines


def pages(layout: Layout, notes: str) -> list[list[str]]:
    """Return a box for each page. Bands and then blocks stay whole, unless they are too long."""
    stacked = is_stacked(layout)

    def height(blocks: Sequence[Block]) -> int:
        return sum(1 + (stacked and any(x.note for x in line)) for b in blocks for line in b.lines)

    def pieces(band: list[Block]) -> list[list[Block]]:
        if height(band) <= LINES_A_PAGE:
            return [band]
        if band[1:]:
            return [piece for block in band for piece in pieces([block])]
        lines, size = band[0].lines, LINES_A_PAGE // 2
        cut = [lines[at : at + size] for at in range(0, len(lines), size)]
        return [[replace(band[0], lines=some)] for some in cut]

    parts: list[list[Block]] = [[]]
    for _, band in groupby(layout.blocks, lambda block: block.headings):
        for piece in pieces(list(band)):
            if height([*parts[-1], *piece]) > LINES_A_PAGE:
                parts.append([])
            parts[-1] += piece
    return [box(replace(layout, blocks=x), stacked, notes if x is parts[-1] else "") for x in parts]


def box(layout: Layout, stacked: bool, notes: str = "") -> list[str]:
    """Return the tabular with the notes below it, scaled down to fit the line and the page."""
    body = []
    for index, block in enumerate(layout.blocks):
        if headings := layout.new_headings(index):
            body += [r"\midrule" if index else r"\toprule", *_headings(headings, layout.stubs)]
        body += [r"\midrule", *(text for line in block.lines for text in _lines(line, stacked))]
    columns = "l" * layout.stubs + "r" * (layout.width - layout.stubs)
    return [
        r"\begin{adjustbox}{minipage=\linewidth,max totalheight=0.86\textheight,center}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        r"\adjustbox{max width=\linewidth}{%",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip\scriptsize\raggedright {latex_text(notes)}\par"] if notes else []),
        r"\end{adjustbox}",
    ]


def is_stacked(layout: Layout) -> bool:
    return _characters(layout) > PAGE_CHARACTERS


def _characters(layout: Layout) -> int:
    """Count the characters of the longest line."""
    lines = [line for block in layout.blocks for line in (block.headings[-1], *block.lines)]
    return max(sum(len(one.text) + len(one.note) + 1 for one in line) for line in lines)


def _headings(headings: Sequence[Line], stubs: int) -> list[str]:
    lines = []
    for line in headings[:-1]:
        fields, rules, column = [""] * stubs, [], stubs + 1
        for one in line[stubs:]:
            text = _wrapped(one.text, LABEL_CHARACTERS, "c")
            fields.append(rf"\multicolumn{{{one.span}}}{{c}}{{{text}}}")
            rules += [rf"\cmidrule(l){{{column}-{column + one.span - 1}}}"] if one.text else []
            column += one.span
        lines += [_joined(fields), " ".join(rules)]
    last = [_wrapped(one.text, HEADING_CHARACTERS, "r") for one in headings[-1]]
    return [*filter(None, lines), _joined(last)]


def _wrapped(text: str, characters: int, side: str) -> str:
    """A long text would make its column as wide, and the whole table tiny."""
    text = re.sub(" (?=[↓↑])", "\N{NO-BREAK SPACE}", spelt_out(text))
    rows = textwrap.wrap(text, characters, break_long_words=False, break_on_hyphens=False)
    lines = r"\\".join(map(latex_text, rows))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}" if rows[1:] else lines


def _lines(line: Line, stacked: bool) -> list[str]:
    texts, notes = [_styled(one.text, one.style) for one in line], list(map(_note, line))
    if stacked and any(notes):
        return [_joined(texts) + "[-1.5pt]", _joined(notes)]
    return [_joined([r"\,".join(filter(None, pair)) for pair in zip(texts, notes, strict=True)])]


def _note(field: Field) -> str:
    text = _styled(field.note.replace("± ", "±"), "quoted" if field.style == "quoted" else "")
    return text and rf"{{\scriptsize {text}}}"


def _styled(text: str, style: str) -> str:
    command = _STYLES.get(style)
    escaped = re.sub(r"(^| )-(?=\d)", r"\1$-$", _wrapped(text, LABEL_CHARACTERS, "l"))
    return f"{command}{{{escaped}}}" if command and text else escaped


def _joined(fields: Sequence[str]) -> str:
    return " & ".join(fields) + r" \\"
