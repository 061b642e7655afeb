"""Writing a laid-out table as LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import replace

from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.latex_sizes import (
    FOOTNOTE,
    LABEL_CHARACTERS,
    NORMAL,
    QUOTED_GAP,
    SCRIPT,
    Type,
    Typesetting,
    is_quoted,
    lines_height,
    tight,
    wrap,
)
from benchmark.reporting.layout import Block, Field, Layout, Line

PACKAGES = r"\usepackage{booktabs,graphicx}"
LINES_A_PAGE = 36
STACKED_FROM = 7  # columns of numbers, at which notes go under them
ABOVE_NOTES = 0.75  # of a page's height, at most, for a table that has its notes below it
NOTE_CHARACTERS_A_PAGE = 6000
_STYLES = {
    **dict.fromkeys(["best", "holds"], r"\textbf"),
    **dict.fromkeys(["quoted", "missing", "open"], r"\textit"),
    **dict.fromkeys(["failed", "fails"], r"\underline"),
    "running": r"\textsf",
}


def floats(layouts: Sequence[Layout]) -> str:
    """With every line and note. A table that is longer than a page is continued in another."""
    lines = [f"% Needs {PACKAGES}"]
    for layout in layouts:
        parts = pages(layout)
        for number, page in enumerate(parts, start=1):
            caption = latex_text(layout.title + (", continued." if number > 1 else "."))
            body = tabular(page, FOOTNOTE, _above(layout.caption if number == len(parts) else ""))
            if number == len(parts):
                notes = latex_text(layout.caption)
                body.append(rf"\par\smallskip{{\scriptsize\raggedright {notes}\par}}")
            lines += in_float([rf"\caption{{{caption}}}", r"\smallskip", *body], wide=True)
    return "\n".join(lines) + "\n"


def _above(notes: str) -> float:
    """The share of a page that is left for a table. Long notes take some from it."""
    return round(min(ABOVE_NOTES, max(0.3, 0.9 - len(notes) / NOTE_CHARACTERS_A_PAGE)), 2)


def in_float(lines: Sequence[str], wide: bool) -> list[str]:
    name = "table*" if wide else "table"
    return [rf"\begin{{{name}}}[tp]", r"\centering", *lines, rf"\end{{{name}}}"]


def pages(layout: Layout) -> list[Layout]:
    """Cut between blocks, and inside one only if it would not fit alone."""
    stacked = _is_stacked(layout)

    def height(lines: Sequence[Line]) -> int:
        return sum(1 + (stacked and any(one.note for one in line)) for line in lines)

    parts: list[list[Block]] = [[]]
    for block in layout.blocks:
        size = len(block.lines) if height(block.lines) <= LINES_A_PAGE else LINES_A_PAGE // 2
        for start in range(0, len(block.lines), size):
            piece = replace(block, lines=block.lines[start : start + size])
            if sum(height(one.lines) for one in [*parts[-1], piece]) > LINES_A_PAGE:
                parts.append([])
            parts[-1].append(piece)
    return [replace(layout, blocks=blocks) for blocks in parts]


def tabular(layout: Layout, size: Type = NORMAL, page_share: float = 0.85) -> list[str]:
    return shrunk(bare_tabular(layout, Typesetting(size, _is_stacked(layout))), page_share)


def shrunk(lines: Sequence[str], page_share: float) -> list[str]:
    """Only if it is wider than the line, or taller than that share of the page."""
    most = rf"{page_share}\textheight"
    return [
        rf"\resizebox*{{!}}{{\ifdim\totalheight>{most}{most}\else\totalheight\fi}}{{%",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *lines,
        "}}",
    ]


def bare_tabular(layout: Layout, how: Typesetting) -> list[str]:
    """In a group that sets its type size and spacing."""
    body = []
    for index, block in enumerate(layout.blocks):
        if headings := layout.new_headings(index):
            body.append(r"\midrule" if index else r"\toprule")
            body += _headings(headings, layout.stubs, how.heading_characters)
        body.append(r"\midrule")
        for line in block.lines:
            body += _lines(line, how, block)
    columns = "l" * layout.stubs + "r" * (layout.width - layout.stubs)
    return [
        rf"{{{how.type.command}\setlength{{\tabcolsep}}{{{how.type.padding:g}pt}}%",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        *body,
        r"\bottomrule",
        r"\end{tabular}}%",
    ]


def _is_stacked(layout: Layout) -> bool:
    return layout.width - layout.stubs >= STACKED_FROM


def _headings(headings: Sequence[Line], stubs: int, characters: int) -> list[str]:
    lines = []
    for line in headings[:-1]:
        fields, rules, column = [""] * stubs, [], stubs + 1
        for one in line[stubs:]:
            text = _wrapped(one.text, LABEL_CHARACTERS, "c")
            fields.append(rf"\multicolumn{{{one.span}}}{{c}}{{{text}}}")
            rules += [rf"\cmidrule(l){{{column}-{column + one.span - 1}}}"] if one.text else []
            column += one.span
        lines += [_joined(fields), " ".join(rules)]
    last = [_wrapped(one.text, characters, "r") for one in headings[-1]]
    return [*filter(None, lines), _joined(last)]


def _wrapped(text: str, characters: int, side: str) -> str:
    rows = wrap(text, characters)
    lines = r"\\".join(map(latex_text, rows))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}" if rows[1:] else lines


def _lines(line: Line, how: Typesetting, block: Block) -> list[str]:
    texts, notes = [_styled(one, one.text) for one in line], [_note(one, how) for one in line]
    if line[0].style == "turned":
        drop = (lines_height(block.lines, how) - how.type.leading) / 2
        texts[0] = (
            rf"\raisebox{{-{drop:g}pt}}[0pt][0pt]{{\rotatebox[origin=c]{{90}}{{{texts[0]}}}}}"
        )
    gap = f"[{QUOTED_GAP}pt]" if is_quoted(line) else ""
    if how.stacked and any(notes):
        closer = SCRIPT.leading - how.type.leading
        return [_joined(texts) + (f"[{closer:g}pt]" if closer else ""), _joined(notes) + gap]
    noted = [r"\,".join(filter(None, pair)) for pair in zip(texts, notes, strict=True)]
    return [_joined(noted) + gap]


def _note(field: Field, how: Typesetting) -> str:
    note = tight(field.note)
    text = _styled(field, note) if field.style == "quoted" else latex_text(note)
    return rf"{{{SCRIPT.command} {text}}}" if text and how.type.command != SCRIPT.command else text


def _styled(field: Field, text: str) -> str:
    command = _STYLES.get(field.style)
    escaped = re.sub(r"(^| )-(?=\d)", r"\1$-$", _wrapped(text, LABEL_CHARACTERS, "l"))
    return f"{command}{{{escaped}}}" if command and text else escaped


def _joined(fields: Sequence[str]) -> str:
    return " & ".join(fields) + r" \\"
