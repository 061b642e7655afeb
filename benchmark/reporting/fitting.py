"""Fitting a table on one page of a two-column paper, in type of 7 points or more.

Columns that do not fit side by side go into bands, one below the other. If the table is then too
tall, it loses its quoted lines or its spreads, and as a last resort its last lines.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product, takewhile

from benchmark.reporting.latex_sizes import (
    FOOTNOTE,
    NARROW_CHARACTERS,
    SCRIPT,
    SMALL,
    Typesetting,
    height,
    is_quoted,
    lines_height,
    text_width,
    width,
)
from benchmark.reporting.layout import (
    CONTROL,
    COUNT,
    DIFFERENCE,
    NO_VALUE,
    Block,
    Field,
    Layout,
    Line,
)


@dataclass(frozen=True)
class Room:
    """In points, below a caption of 50 words, in LaTeX's plain two-column article."""

    width: float
    height: float


COLUMN, PAGE = Room(229, 300), Room(469, 484)
PAGE_SHARE = 0.88  # of the text's height, which is what PAGE has
MOST_PADDING = 5
TIGHTEST = Typesetting(SCRIPT, heading_characters=NARROW_CHARACTERS)
CHOICES = (  # the best first
    *((room, Typesetting(size)) for room in (COLUMN, PAGE) for size in (SMALL, FOOTNOTE)),
    (PAGE, Typesetting(SCRIPT)),
    (PAGE, TIGHTEST),
    (PAGE, Typesetting(FOOTNOTE, stacked=True)),
    (PAGE, Typesetting(SCRIPT, stacked=True)),
    (PAGE, replace(TIGHTEST, stacked=True)),
)


@dataclass(frozen=True)
class Fit:
    layout: Layout
    how: Typesetting
    wide: bool = True  # it spans both columns
    cut_short: bool = False


def fit(layouts: Sequence[Layout], seeds: int) -> Fit:
    """The first of these arrangements of one table to fit with the most detail.

    `seeds` is the count that the caption gives, and that the table need not repeat.
    """
    layouts = [_without_counts(_keeping(x, _is_no_difference), seeds) for x in layouts]
    layouts += [_keeping(layout, lambda line: not is_quoted(line)) for layout in layouts]
    layouts += [_changing(layout, _without_spread) for layout in layouts]
    for layout, depth in product(layouts, (0, 1)):
        for banded in takewhile(_may_fit, _bandings(layout, depth)):  # more bands are only taller
            if found := _typeset(banded):
                return found
    return _cut_short(layouts[-1])


def _may_fit(layout: Layout) -> bool:
    return height(layout, Typesetting(SCRIPT)) <= PAGE.height


def _typeset(layout: Layout) -> Fit | None:
    for room, how in CHOICES:
        shown = _turned(layout, how) if how.type == SCRIPT else layout
        if width(shown, how) <= room.width and height(shown, how) <= room.height:
            return Fit(shown, _spread_out(shown, how, room), wide=room == PAGE)
    return None


def _spread_out(layout: Layout, how: Typesetting, room: Room) -> Typesetting:
    """Spare width goes between the columns."""
    spare = max(0, room.width - width(layout, how)) / (2 * layout.width)
    padding = min(MOST_PADDING, math.floor(10 * (how.type.padding + spare)) / 10)
    return replace(how, type=replace(how.type, padding=padding))


def _cut_short(layout: Layout) -> Fit:
    how = TIGHTEST
    whole = next((x for x in _bandings(layout) if width(x, how) <= PAGE.width), layout)
    kept = whole
    while height(kept, how) > PAGE.height and (kept.blocks[1:] or kept.blocks[0].lines[1:]):
        blocks = list(kept.blocks)
        last = blocks.pop(max(range(len(blocks)), key=lambda at: _expendability(blocks, at)))
        kept = replace(kept, blocks=blocks or [replace(last, lines=last.lines[:-1])])
    return Fit(kept, _spread_out(kept, how, PAGE), cut_short=kept != whole)


def _expendability(blocks: Sequence[Block], at: int) -> tuple[bool, int]:
    """Later blocks go first. The first stays longest, and then those with the controls."""
    fields = [one for line in blocks[at].headings + blocks[at].lines for one in line]
    return at > 0 and all(one.text != CONTROL for one in fields), at


def _keeping(layout: Layout, wanted: Callable[[Line], bool]) -> Layout:
    """A block's first line always stays, since it holds the block's name."""
    blocks = [replace(x, lines=[x.lines[0], *filter(wanted, x.lines[1:])]) for x in layout.blocks]
    return replace(layout, blocks=blocks)


def _changing(layout: Layout, change: Callable[[Field], Field]) -> Layout:
    blocks = [
        replace(x, lines=[list(map(change, line)) for line in x.lines]) for x in layout.blocks
    ]
    return replace(layout, blocks=blocks)


def _is_no_difference(line: Line) -> bool:
    return Field(DIFFERENCE, style="quoted") not in line


def _without_spread(field: Field) -> Field:
    return replace(field, note=field.note.partition(", ")[2]) if "±" in field.note else field


def _without_counts(layout: Layout, seeds: int) -> Layout:
    """Those stay that differ from `seeds`, or that have unfinished seeds beside finished ones."""

    def shorter(field: Field) -> Field:
        note = field.note.removesuffix(f"n={seeds}").removesuffix(", ")
        return replace(field, note="" if field.text == "0" else note)  # its cells give the state

    def are_usual(fields: Sequence[Field]) -> bool:
        return all(x.text in (str(seeds), "0", NO_VALUE, "") and not x.note for x in fields)

    def is_news(line: Line) -> bool:
        return line[stubs - 1].text != COUNT.heading or not are_usual(line[stubs:])

    stubs, layout = layout.stubs, _changing(layout, shorter)
    has_column = layout.blocks[0].headings[-1][-1].text == COUNT.heading
    if has_column and are_usual([line[-1] for block in layout.blocks for line in block.lines]):
        others = range(layout.width - stubs - 1)
        return replace(layout, blocks=[_band(block, stubs, others) for block in layout.blocks])
    return _keeping(layout, is_news)


def _bandings(layout: Layout, depth: int = 0) -> Iterator[Layout]:
    """With ever fewer columns side by side, cut between the headings at that depth."""
    alike = [list(blocks) for _, blocks in groupby(layout.blocks, lambda block: block.headings)]
    last = None
    for most in range(layout.width - layout.stubs, 0, -1):
        cuts = [_cut(_column_names(blocks[0], layout.stubs), most, depth) for blocks in alike]
        if cuts != last:
            bands = [
                _without_blanks(_band(block, layout.stubs, columns), layout.stubs)
                for blocks, cut in zip(alike, cuts, strict=True)
                for columns, block in product(cut, blocks)
            ]
            yield replace(layout, blocks=[band for band in bands if band.lines] or layout.blocks)
        last = cuts


def _column_names(block: Block, stubs: int) -> list[tuple[str, ...]]:
    """Each column's headings, from the top."""
    lines = [[x.text for x in line[stubs:] for _ in range(x.span)] for line in block.headings]
    return list(zip(*lines, strict=True))


def _cut(names: Sequence[tuple[str, ...]], most: int, depth: int) -> list[list[int]]:
    """Columns under one heading at that depth stay together, unless there are too many."""

    def groups(columns: Iterable[int], depth: int) -> Iterator[list[int]]:
        for _, alike in groupby(columns, lambda at: (*names[at], at)[: depth + 1]):
            part = list(alike)
            yield from groups(part, depth + 1) if len(part) > most else [part]

    bands: list[list[int]] = [[]]
    for group in groups(range(len(names)), depth):
        if len(bands[-1]) + len(group) > most:
            bands.append([])
        bands[-1] += group
    return bands


def _band(block: Block, stubs: int, columns: Sequence[int]) -> Block:
    names, headings = _column_names(block, stubs), []
    for depth, line in enumerate(block.headings, start=1):
        spans = groupby(names[at][:depth] for at in columns)
        headings.append([*line[:stubs], *(Field(k[-1], span=len(list(x))) for k, x in spans)])
    lines = [[*line[:stubs], *(line[stubs + at] for at in columns)] for line in block.lines]
    return Block(headings, lines)


def _without_blanks(block: Block, stubs: int) -> Block:
    """A line without values stays only if it names the block or the quoted line below it."""
    filled = [any(x.text not in ("", NO_VALUE) for x in line[stubs:]) for line in block.lines]
    quoted = [has and is_quoted(line) for has, line in zip(filled, block.lines, strict=True)]
    names = [any(filled), *quoted[2:], False]
    lines = [x for x, *reasons in zip(block.lines, filled, names, strict=False) if any(reasons)]
    return replace(block, lines=lines)


def _turned(layout: Layout, how: Typesetting) -> Layout:
    """The blocks' names run upwards, if each is shorter than its block."""
    if layout.stubs != 2:
        return layout
    blocks = []
    for block in layout.blocks:
        (name, *first), *lines = block.lines
        if text_width(name.text, how.type) > lines_height(block.lines, how):
            return layout
        headings = [[Field(), *line[1:]] for line in block.headings]
        blocks.append(Block(headings, [[replace(name, style="turned"), *first], *lines]))
    return replace(layout, blocks=blocks)
