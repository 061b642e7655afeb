"""Layouts as booktabs LaTeX. Labels are users' text, and stay text."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from benchmark.reporting.layout import Block, Field, Layout, Line

PACKAGES = r"\usepackage{booktabs,graphicx}"
LINES_A_PAGE = 36
STACKED_FROM = 7  # columns of numbers, at which notes go under them
HEADING_CHARACTERS, LABEL_CHARACTERS = 13, 42  # on one line
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # special after \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"$^\dagger$",
    "±": r"$\pm$",
    "↓": r"$\downarrow$",
    "↑": r"$\uparrow$",
}
_STYLES = {
    **dict.fromkeys(["best", "holds"], r"\textbf"),
    **dict.fromkeys(["quoted", "missing", "open"], r"\textit"),
    **dict.fromkeys(["failed", "fails"], r"\underline"),
    "running": r"\textsf",
}


def latex_text(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in " ".join(text.split()))


def floats(layouts: Sequence[Layout]) -> str:
    """To paste into a paper. A table that is longer than a page is continued in another."""
    lines = [f"% Needs {PACKAGES}"]
    for layout in layouts:
        for number, page in enumerate(pages(layout)):
            caption = f"{layout.subject}{', continued.' if number else f'. {layout.caption}'}"
            lines += [r"\begin{table}[tp]", r"\centering", rf"\caption{{{latex_text(caption)}}}"]
            lines += [*tabular(page), r"\end{table}"]
    return "\n".join(lines) + "\n"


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


def tabular(layout: Layout) -> list[str]:
    """Shrunk to the line's width if it is wider."""
    body, stacked = [], _is_stacked(layout)
    for index, block in enumerate(layout.blocks):
        if headings := layout.new_headings(index):
            body += [r"\midrule" if index else r"\toprule", *_headings(headings, layout.stubs)]
        body.append(r"\midrule")
        for line in block.lines:
            body += _line(line, stacked)
    columns = "l" * layout.stubs + "r" * (layout.width - layout.stubs)
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *([r"\setlength{\tabcolsep}{4pt}%"] if stacked else []),
        rf"\begin{{tabular}}{{{columns}}}",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def _is_stacked(layout: Layout) -> bool:
    return layout.width - layout.stubs >= STACKED_FROM


def _headings(headings: Sequence[Line], stubs: int) -> list[str]:
    lines = []
    for line in headings[:-1]:
        fields, rules, column = [""] * stubs, [], stubs + 1
        for one in line[stubs:]:
            fields.append(rf"\multicolumn{{{one.span}}}{{c}}{{{latex_text(one.text)}}}")
            rules += [rf"\cmidrule(lr){{{column}-{column + one.span - 1}}}"] if one.text else []
            column += one.span
        lines += [_joined(fields), " ".join(rules)]
    return [
        *lines,
        _joined([_wrapped(one.text, HEADING_CHARACTERS, "b", "r") for one in headings[-1]]),
    ]


def _wrapped(text: str, characters: int, baseline: str, side: str) -> str:
    """A long text would make its column as wide, and the whole table tiny."""
    text = text.replace(" ↓", "\N{NO-BREAK SPACE}↓").replace(" ↑", "\N{NO-BREAK SPACE}↑")
    words = textwrap.wrap(text, characters, break_long_words=False, break_on_hyphens=False)
    lines = r"\\".join(map(latex_text, words))
    opening = rf"\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}"
    return rf"{opening}{lines}\end{{tabular}}" if words[1:] else lines


def _line(line: Line, stacked: bool) -> list[str]:
    texts, notes = [_styled(one, one.text) for one in line], [_note(one) for one in line]
    gap = "[3pt]" if any(one.style == "quoted" for one in line[:-1]) else ""
    if stacked and any(notes):
        return [_joined(texts) + "[-3pt]", _joined(notes) + (gap or "[-1pt]")]
    return [_joined([f"{x} {note}".strip() for x, note in zip(texts, notes, strict=True)]) + gap]


def _note(field: Field) -> str:
    text = _styled(field, field.note) if field.style == "quoted" else latex_text(field.note)
    return rf"{{\scriptsize {text}}}" if text else ""


def _styled(field: Field, text: str) -> str:
    command = _STYLES.get(field.style)
    escaped = re.sub(r"(^| )-(?=\d)", r"\1$-$", _wrapped(text, LABEL_CHARACTERS, "b", "l"))
    return f"{command}{{{escaped}}}" if command and text else escaped


def _joined(fields: Sequence[str]) -> str:
    return " & ".join(fields) + r" \\"
