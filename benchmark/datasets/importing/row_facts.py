"""What a user has said about each image besides its label, and which images could not be used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delta_core.data.copies import as_pairs, first_alike, joined
from delta_core.data.datasets import Rows
from delta_core.data.neighbours import Indices

UNREADABLE, EXCLUDED = "unreadable", "excluded"


class LeftOut(NamedTuple):
    """`reason` is `UNREADABLE`, which `why` explains, or `EXCLUDED` by a person's decision."""

    file: str
    given: tuple[int, ...]
    split: str
    reason: str
    why: str = ""


@dataclass(frozen=True, eq=False)
class RowFacts:
    """Each field has a row for each image.

    `group` is the user's name for the image's subject, or blank. If a decision has `verified` an
    image, `earlier` has the classes of the label that it had before, and is otherwise None. A
    decision `in_bulk` was made for a whole filter, perhaps without a look at the image.
    """

    split: NDArray[np.object_]
    group: NDArray[np.object_]
    verified: NDArray[np.bool_]
    earlier: NDArray[np.object_]
    in_bulk: NDArray[np.bool_]

    @classmethod
    def of(cls, count: int, **known: Sequence[Any] | None) -> RowFacts:
        """Take any of the fields as lists. The others say that nothing is known."""
        blanks = {
            "split": "train",
            "group": "",
            "verified": False,
            "earlier": None,
            "in_bulk": False,
        }
        fields = {}
        for name, blank in blanks.items():
            values = [blank] * count if (given := known.get(name)) is None else given
            if len(values) != count:
                raise ValueError(f"got {count} images and {len(values)} entries of `{name}`")
            fields[name] = np.fromiter(values, bool if blank is False else object, count)
        return cls(**fields)

    def __getitem__(self, rows: Rows) -> RowFacts:
        return RowFacts(*(field[rows] for field in vars(self).values()))

    def groups(self, copies: Indices) -> Indices:
        """Join the user's groups with the `copies`, and give each image its group's first row."""
        if not (is_named := self.group != "").any():
            return first_alike(copies)
        firsts: dict[str, int] = {}
        first = np.array([firsts.setdefault(name, row) for row, name in enumerate(self.group)])
        return joined(copies, as_pairs(first[:, None], is_named[:, None]))
