"""Writing tables as terminal text, Markdown, LaTeX and CSV. Users' text stays text."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import rich.table
from rich import box
from rich.text import Text

from benchmark.files import csv_of
from benchmark.reporting.layout import (
    METHODS_DOWN,
    METRICS_DOWN,
    NO_VALUE,
    ONE_METRIC,
    Block,
    Field,
    Layout,
    Line,
    lay_out,
)
from benchmark.reporting.paper_numbers import is_comparable, quotes
from benchmark.reporting.table import Row, Table

CSV_COLUMNS = [
    *("dataset", "annotation", "method", "metric", "mean", "std", "n", "unfinished"),
    *("profile", "extractor", "steps", "split", "overrides", "settings_id"),
    *("states", "quoted", "quoted_std", "quoted_dataset", "difference", "pretrained"),
]

_MARKS = {
    **dict.fromkeys(["best", "holds", "failed"], "**"),
    **dict.fromkeys(["quoted", "missing", "open"], "*"),
    "running": "`",
}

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


def terminal(table: Table) -> rich.table.Table:
    """Methods run down the page, and spreads go under their means, to fit 80 columns."""
    out = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    out.add_column("")
    for metric in table.metrics:
        out.add_column(metric.short + metric.arrow, justify="right", min_width=6)
    out.add_column("n")
    for block in lay_out([table], METHODS_DOWN)[0].blocks:
        out.add_row(Text(block.lines[0][0].text))
        for _, method, *values, count in block.lines:
            n = f"{count.text} {count.note}".strip()
            out.add_row(Text(f"  {method.text}"), *map(_terminal_field, values), n)
    return out


def _terminal_field(field: Field) -> Text:
    if field.style not in ("", "best"):  # a state, which the count gives too
        return Text(NO_VALUE)
    spread = field.note and "\n" + field.note.replace(" ", "")
    return Text.assemble((field.text, "bold" if field.style else ""), (spread, "dim"))


def markdown(tables: Sequence[Table]) -> str:
    return as_markdown(lay_out(tables, METHODS_DOWN))


def latex(tables: Sequence[Table]) -> str:
    """In the paper's layouts: Table 3's where there is one metric, and otherwise Table 1's."""
    one_metric = len({metric.name for table in tables for metric in table.metrics}) == 1
    return floats(lay_out(tables, ONE_METRIC if one_metric else METRICS_DOWN))


def as_csv(tables: Sequence[Table], paper: int | None = None) -> str:
    """A line for each (row, metric), at full precision. A row with no result has no mean."""
    lines = [line for x in tables for row in x.rows for line in _csv_lines(x, row, paper)]
    return csv_of(CSV_COLUMNS, lines)


def _csv_lines(table: Table, row: Row, paper: int | None) -> list[dict[str, object]]:
    about, quoted = row.runs[0].about(), quotes(paper, row.runs[0])
    shared: dict[str, object] = {key: str(about[key]) for key in CSV_COLUMNS if key in about}
    shared["unfinished"] = len(row.runs) - len(row.done)
    shared["states"] = " ".join(run.state for run in row.runs)
    lines = []
    for name in dict.fromkeys([*(metric.name for metric in table.metrics), *quoted]):
        entry, quote, line = row.entries.get(name), quoted.get(name), shared | {"metric": name}
        line |= {"mean": entry.mean, "std": entry.std, "n": entry.n} if entry else {"n": 0}
        if quote:
            line |= {"quoted": quote.value, "quoted_std": quote.std}
            line["quoted_dataset"] = quote.dataset
        if entry and quote and is_comparable(row.runs[0], quote):
            line["difference"] = entry.mean - float(quote.value)
        lines.append(line)
    return lines


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&#])", r"\\\1", " ".join(text.split()))


def as_markdown(layouts: Sequence[Layout]) -> str:
    """Markdown has one line of headings to a table, so other headings start another."""
    lines = []
    for layout in layouts:
        lines += [f"### {markdown_text(layout.title)}"]
        for index, block in enumerate(layout.blocks):
            if headings := layout.new_headings(index):
                names = _flattened(headings[-2:])
                rule = ["---"] * layout.stubs + ["--:"] * (len(names) - layout.stubs)
                lines += ["", _markdown_line(names), _markdown_line(rule)]
            lines += [_markdown_line([_field(one) for one in line]) for line in block.lines]
        lines += ["", markdown_text(layout.caption), ""]
    return "\n".join(lines)


def _flattened(headings: Sequence[Line]) -> list[str]:
    lines = [[one.text for one in line for _ in range(one.span)] for line in headings]
    return [markdown_text(" ".join(column)) for column in zip(*lines, strict=True)]


def _field(field: Field) -> str:
    mark = _MARKS.get(field.style, "") if field.text else ""
    return f"{mark}{markdown_text(field.text)}{mark} {markdown_text(field.note)}".strip()


def _markdown_line(fields: Sequence[str]) -> str:
    return f"| {' | '.join(fields)} |"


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
            body.append(r"\midrule" if index else r"\toprule")
            body += _latex_headings(headings, layout.stubs)
        body.append(r"\midrule")
        for line in block.lines:
            body += _latex_lines(line, stacked)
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


def _latex_headings(headings: Sequence[Line], stubs: int) -> list[str]:
    lines = []
    for line in headings[:-1]:
        fields, rules, column = [""] * stubs, [], stubs + 1
        for one in line[stubs:]:
            fields.append(rf"\multicolumn{{{one.span}}}{{c}}{{{latex_text(one.text)}}}")
            rules += [rf"\cmidrule(lr){{{column}-{column + one.span - 1}}}"] if one.text else []
            column += one.span
        lines += [_latex_line(fields), " ".join(rules)]
    last = [_wrapped(one.text, HEADING_CHARACTERS, "b", "r") for one in headings[-1]]
    return [*lines, _latex_line(last)]


def _wrapped(text: str, characters: int, baseline: str, side: str) -> str:
    """A long text would make its column as wide, and the whole table tiny."""
    text = text.replace(" ↓", "\N{NO-BREAK SPACE}↓").replace(" ↑", "\N{NO-BREAK SPACE}↑")
    words = textwrap.wrap(text, characters, break_long_words=False, break_on_hyphens=False)
    lines = r"\\".join(map(latex_text, words))
    opening = rf"\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}"
    return rf"{opening}{lines}\end{{tabular}}" if words[1:] else lines


def _latex_lines(line: Line, stacked: bool) -> list[str]:
    texts, notes = [_styled(one, one.text) for one in line], [_note(one) for one in line]
    gap = "[3pt]" if any(one.style == "quoted" for one in line[:-1]) else ""
    if stacked and any(notes):
        return [_latex_line(texts) + "[-3pt]", _latex_line(notes) + (gap or "[-1pt]")]
    noted = [f"{text} {note}".strip() for text, note in zip(texts, notes, strict=True)]
    return [_latex_line(noted) + gap]


def _note(field: Field) -> str:
    text = _styled(field, field.note) if field.style == "quoted" else latex_text(field.note)
    return rf"{{\scriptsize {text}}}" if text else ""


def _styled(field: Field, text: str) -> str:
    command = _STYLES.get(field.style)
    escaped = re.sub(r"(^| )-(?=\d)", r"\1$-$", _wrapped(text, LABEL_CHARACTERS, "b", "l"))
    return f"{command}{{{escaped}}}" if command and text else escaped


def _latex_line(fields: Sequence[str]) -> str:
    return " & ".join(fields) + r" \\"
