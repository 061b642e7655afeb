"""Layouts as Markdown. Labels are users' text, and stay text."""

import re
from collections.abc import Sequence

from benchmark.reporting.layout import Field, Layout, Line

_MARKS = {
    **dict.fromkeys(["best", "holds", "failed"], "**"),
    **dict.fromkeys(["quoted", "missing", "open"], "*"),
    "running": "`",
}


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
                lines += ["", _joined(names), _joined(rule)]
            lines += [_joined([_field(one) for one in line]) for line in block.lines]
        lines += ["", markdown_text(layout.caption), ""]
    return "\n".join(lines)


def _flattened(headings: Sequence[Line]) -> list[str]:
    lines = [[one.text for one in line for _ in range(one.span)] for line in headings]
    return [markdown_text(" ".join(column)) for column in zip(*lines, strict=True)]


def _field(field: Field) -> str:
    mark = _MARKS.get(field.style, "") if field.text else ""
    return f"{mark}{markdown_text(field.text)}{mark} {markdown_text(field.note)}".strip()


def _joined(fields: Sequence[str]) -> str:
    return f"| {' | '.join(fields)} |"
