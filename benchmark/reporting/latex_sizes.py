"""How large LaTeX will set a table, in points. It is worked out here, as LaTeX may be absent."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmark.reporting.latex_escapes import spelt_out
from benchmark.reporting.layout import Field, Layout, Line

NARROW_CHARACTERS, HEADING_CHARACTERS, LABEL_CHARACTERS = 9, 13, 42  # on one line
RULE = 5.1  # of booktabs, with the space around it
QUOTED_GAP = 1.5  # below a quoted line
STYLED = 1.16  # times as wide as plain type, at most
SYMBOL = 0.8  # ems, for a character that is not ASCII
_PLAIN_STYLES = ("", "failed", "fails", "running")  # the others are bold or italic


@dataclass(frozen=True)
class Type:
    """A size of the article class."""

    command: str
    em: float  # small sizes have wider letters, so this is more than the nominal size
    leading: float
    padding: float  # on each side of a column


NORMAL = Type(r"\normalsize", 10, 12, 4)
SMALL = Type(r"\small", 9.25, 11, 4)
FOOTNOTE = Type(r"\footnotesize", 8.5, 9.5, 3)
SCRIPT = Type(r"\scriptsize", 8, 8, 1.5)  # the smallest, and that of every note


@dataclass(frozen=True)
class Typesetting:
    type: Type
    stacked: bool = False  # notes go under their numbers, not beside them
    heading_characters: int = HEADING_CHARACTERS


@cache
def wrap(text: str, characters: int) -> tuple[str, ...]:
    """A long text would make its column as wide, and the whole table tiny."""
    text = spelt_out(text).replace(" ↓", "\N{NO-BREAK SPACE}↓").replace(" ↑", "\N{NO-BREAK SPACE}↑")
    narrow = characters <= NARROW_CHARACTERS
    return tuple(textwrap.wrap(text, characters, break_long_words=False, break_on_hyphens=narrow))


def tight(note: str) -> str:
    return note.replace("± ", "±")


def width(layout: Layout, how: Typesetting) -> float:
    columns, gap = [0.0] * layout.width, 2 * how.type.padding
    for block in layout.blocks:
        headings = [
            text_width(x.text, how.type, how.heading_characters) for x in block.headings[-1]
        ]
        for line in [headings, *([_field_width(x, how) for x in line] for line in block.lines)]:
            columns[: len(line)] = map(max, columns, line)
    for spanning in [line for block in layout.blocks for line in block.headings[-2::-1]]:
        end = 0
        for one in spanning:  # TeX gives the last column what the heading needs beyond the others
            end += one.span
            others = sum(columns[end - one.span : end - 1]) + gap * (one.span - 1)
            columns[end - 1] = max(columns[end - 1], text_width(one.text, how.type) - others)
    return sum(columns) + gap * (len(columns) - 0.5)  # a spanning heading pads the last


def height(layout: Layout, how: Typesetting) -> float:
    total = RULE / 2
    for index, block in enumerate(layout.blocks):
        if headings := layout.new_headings(index):
            rows = sum(_rows(line, LABEL_CHARACTERS) for line in headings[:-1])
            rows += _rows(headings[-1], how.heading_characters)
            total += rows * how.type.leading + RULE * len(headings)
        total += RULE + lines_height(block.lines, how)
    return total


def lines_height(lines: Sequence[Line], how: Typesetting) -> float:
    rows = sum(_rows(line, LABEL_CHARACTERS) for line in lines)
    rows += sum(how.stacked and any(one.note for one in line) for line in lines)
    return rows * how.type.leading + QUOTED_GAP * sum(map(is_quoted, lines))


def is_quoted(line: Line) -> bool:
    """A claim's line has a quoted number too, but only at its end."""
    return any(one.style == "quoted" for one in line[:-1])


def text_width(text: str, size: Type, characters: int = LABEL_CHARACTERS) -> float:
    return size.em * max(map(_ems, wrap(text, characters)), default=0)


def _rows(line: Line, characters: int) -> int:
    return max(1, *(len(wrap(one.text, characters)) for one in line))


def _field_width(field: Field, how: Typesetting) -> float:
    if field.style == "turned":
        return how.type.leading
    text = text_width(field.text, how.type) * (1 if field.style in _PLAIN_STYLES else STYLED)
    note = SCRIPT.em * _ems(tight(field.note)) * (STYLED if field.style == "quoted" else 1)
    return max(text, note) if how.stacked or not note else text + how.type.em / 6 + note


@cache
def _ems(text: str) -> float:
    return sum(_advances().get(character, SYMBOL) for character in text)


@cache
def _advances() -> dict[str, float]:
    """In ems, from matplotlib's copy of LaTeX's default font."""
    from matplotlib import ft2font, get_data_path  # here, so a lone cell skips matplotlib

    font = ft2font.FT2Font(str(Path(get_data_path(), "fonts/ttf/cmr10.ttf")))
    font.set_size(100, 72)
    drawn = [x for x in map(chr, range(32, 127)) if x not in '"<>\\_{|}']  # TeX's slots differ
    advances = {x: font.load_char(ord(x)).linearHoriAdvance / 2**16 / 100 for x in drawn}
    return advances | {"\N{NO-BREAK SPACE}": advances[" "], "↓": 0.52, "↑": 0.52}
