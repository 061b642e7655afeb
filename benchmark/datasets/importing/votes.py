"""Several annotators' answers for each image: their majority, and the list for the probe."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from benchmark.datasets.importing.problems import printable
from delta_core.data.classes import class_order
from delta_core.data.votes import Votes

# An answer lists the classes that it names. An image has one from each of its annotators.
Answer: TypeAlias = tuple[int, ...]
Answers: TypeAlias = Mapping[str, Answer]


def commonest(votes: Answers) -> list[Answer]:
    counts = Counter(filter(None, votes.values()))
    return sorted(answer for answer, count in counts.items() if count == max(counts.values()))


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
    return Votes(np.array(entries), len(images), len(names), classes), tuple(map(printable, names))
