"""The votes of several annotators, as a list that grows with the votes that were given."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from delta_core.data.classes import class_order

# An answer lists the classes that it names. An image has one from each of its annotators.
Answer: TypeAlias = tuple[int, ...]
Answers: TypeAlias = Mapping[str, Answer]

IMAGES_AT_ONCE = 256
MOST_MASK_BYTES = 100_000_000


@dataclass(frozen=True, eq=False)
class Votes:
    """Each row of `entries` says that an annotator named a class for an image.

    A row holds the indices (image, annotator, class), and the rows are sorted by image. A vote for
    a set of candidates has a row for each of them.
    """

    entries: NDArray[np.int64]
    images: int
    annotators: int
    classes: int

    def __post_init__(self) -> None:
        entries, sizes = self.entries, (self.images, self.annotators, self.classes)
        if entries.shape[1:] != (3,) or not ((entries >= 0) & (entries < sizes)).all():
            raise ValueError(f"each vote must be (image, annotator, class), below {sizes}")
        if (np.diff(entries[:, 0]) < 0).any():
            raise ValueError("the votes must be sorted by image")

    @classmethod
    def of_table(cls, table: NDArray[np.integer[Any]], classes: int) -> Votes:
        """Read an images x annotators table of class indices, in which -1 is no vote."""
        given, (images, annotators) = table >= 0, table.shape
        return cls(np.column_stack([np.argwhere(given), table[given]]), images, annotators, classes)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Votes:
        """Return the votes on these images, which are numbered anew."""
        wanted = np.arange(self.images)[rows]
        starts, ends = (self.entries[:, 0].searchsorted(wanted + n) for n in (0, 1))
        counts = ends - starts
        chosen = self.entries[np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())]
        chosen[:, 0] = np.repeat(np.arange(len(wanted)), counts)
        return replace(self, entries=chosen, images=len(wanted))

    def mask(self, annotator: int) -> NDArray[np.bool_]:
        """Return one annotator's images x classes mask, with a full row for no vote."""
        image, _, named = self.entries[self.entries[:, 1] == annotator].T
        mask = np.zeros((self.images, self.classes), bool)
        mask[image, named] = True
        return mask | ~mask.any(axis=1, keepdims=True)

    def as_bytes(self) -> Iterator[bytes]:
        """Yield bytes for a hash that ignores the votes' order: their masks, if those are small."""
        if self.images * self.annotators * self.classes > MOST_MASK_BYTES:
            yield self.entries[np.lexsort(self.entries.T)].astype("<i8").tobytes()
            return
        for start in range(0, self.images, IMAGES_AT_ONCE):
            some = self[start : start + IMAGES_AT_ONCE]
            yield np.stack([some.mask(one) for one in range(self.annotators)], axis=1).tobytes()


def commonest(votes: Answers) -> list[Answer]:
    counts = Counter(filter(None, votes.values()))
    most = max(counts.values(), default=0)
    return sorted(answer for answer, count in counts.items() if count == most)


def majority(file: str, votes: Answers) -> Answer:
    """A tie is broken by the file's name, which favours no class and no person."""
    tied = commonest(votes)
    return tied[zlib.crc32(ascii(file).encode()) % len(tied)] if tied else ()


def listed_votes(images: Sequence[Answers], classes: int) -> tuple[Votes | None, tuple[str, ...]]:
    """Return the votes, and the annotators' names. Votes that never differ are plain labels."""
    if not any(len(set(filter(None, votes.values()))) > 1 for votes in images):
        return None, ()
    names = sorted({who for votes in images for who, x in votes.items() if x}, key=class_order)
    column = {who: index for index, who in enumerate(names)}
    entries = [
        (image, column[who], named)
        for image, answers in enumerate(images)
        for who, answer in answers.items()
        for named in answer
    ]
    return Votes(np.array(entries), len(images), len(names), classes), tuple(names)
