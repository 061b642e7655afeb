"""Users' text in pictures, whose one font lacks many scripts, such as Chinese."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fontTools.ttLib import TTFont


def font_file() -> Path:
    """Find matplotlib's font without importing it. It has many more letters than Pillow's own."""
    spec = find_spec("matplotlib")
    return Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"


@cache
def _code_points() -> frozenset[int]:
    with TTFont(font_file()) as font:
        return frozenset(font.getBestCmap())


def is_drawable(text: str) -> bool:
    """The font has Hebrew and Arabic, but they may be drawn backwards."""
    return all(
        x.isascii()
        or (ord(x) in _code_points() and unicodedata.bidirectional(x) not in ("R", "AL"))
        for x in text
    )


def with_codes(text: str) -> str:
    """As in our LaTeX, a character that cannot be drawn becomes its code."""
    return "".join(x if is_drawable(x) else f"(U+{ord(x):04X})" for x in text)


def drawn_names(class_names: Sequence[str]) -> list[str]:
    """A name that cannot be drawn gives way to its number."""
    return [x if is_drawable(x) else f"#{number}" for number, x in enumerate(class_names)]


def names_key(class_names: Sequence[str]) -> str:
    """Say which class each number in a picture stands for. It is empty if there are none."""
    pairs = zip(drawn_names(class_names), class_names, strict=True)
    listed = ", ".join(f"{drawn} is {name}" for drawn, name in pairs if drawn != name)
    return listed and f"In pictures, {listed}."
