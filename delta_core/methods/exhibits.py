"""What a method can show of itself, besides its samples."""

from dataclasses import dataclass
from typing import TypeAlias

from torch import Tensor


@dataclass(frozen=True)
class Sheet:
    """Its images are in [-1, 1], as rows x classes x channels x height x width."""

    title: str
    row_labels: list[str]
    images: Tensor


@dataclass(frozen=True)
class Curves:
    """Each named line has a value for x = 1, 2, 3 and so on."""

    title: str
    x_label: str
    lines: dict[str, list[float]]


@dataclass(frozen=True)
class Matrix:
    """It holds probabilities, with a row for each true class and a column for each label."""

    title: str
    rows: list[list[float]]


Exhibit: TypeAlias = Sheet | Curves | Matrix
