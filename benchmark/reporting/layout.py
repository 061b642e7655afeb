"""A table as lines of text, ready for LaTeX, Markdown or HTML. Nothing here is escaped yet."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Style: TypeAlias = Literal[
    "", "best", "quoted", "missing", "running", "failed", "holds", "fails", "open"
]
STATE_STYLES: dict[str, Style] = {  # the most pressing first
    "failed": "failed",
    "interrupted": "failed",
    "running": "running",
    "queued": "running",
    "missing": "missing",
}


@dataclass(frozen=True)
class Field:
    text: str = ""
    note: str = ""  # in smaller type: a spread, a count, an interval
    style: Style = ""
    span: int = 1


Line: TypeAlias = list[Field]


@dataclass(frozen=True)
class Block:
    """Lines between two rules. Its headings are left out if they are those of the block above."""

    headings: list[Line]
    lines: list[Line]


@dataclass(frozen=True)
class Layout:
    name: str
    subject: str
    caption: str
    stubs: int  # the columns on the left that name a line
    blocks: list[Block] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}" if self.subject else self.name

    @property
    def width(self) -> int:
        return max(sum(one.span for one in block.headings[-1]) for block in self.blocks)

    def new_headings(self, index: int) -> list[Line]:
        headings = self.blocks[index].headings
        return [] if index and headings == self.blocks[index - 1].headings else headings


def plain(*texts: str) -> Line:
    return [Field(text) for text in texts]
