"""Several annotators' answers for each image: their majority, and the list for the probe."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from benchmark.datasets.importing.problems import Findings, printable
from delta_core.data.classes import class_order
from delta_core.data.votes import Votes

# An answer lists the classes that it names. An image has one from each of its annotators.
Answer: TypeAlias = tuple[int, ...]
Answers: TypeAlias = Mapping[str, Answer]

MOST_ANNOTATORS, POOLS = 100, 10
MOST_VOTE_BYTES = 100_000_000  # The probe needs a byte for each image, annotator and class.


def commonest(votes: Answers) -> list[Answer]:
    counts = Counter(filter(None, votes.values()))
    return sorted(answer for answer, count in counts.items() if count == max(counts.values()))


def majority(file: str, votes: Answers) -> Answer:
    """A tie is broken by the file's name, which favours no class and no person."""
    tied = commonest(votes)
    return tied[zlib.crc32(ascii(file).encode()) % len(tied)] if tied else ()


def listed_votes(
    images: Sequence[Answers], classes: int, findings: Findings
) -> tuple[Votes | None, tuple[str, ...]]:
    """Return the votes, and the annotators' names. Votes that never differ are plain labels."""
    if not any(len(set(filter(None, votes.values()))) > 1 for votes in images):
        return None, ()
    images = _pooled([{who: x for who, x in votes.items() if x} for votes in images], findings)
    names = sorted({who for votes in images for who in votes}, key=class_order)
    if len(images) * len(names) * classes > MOST_VOTE_BYTES:
        findings.notes.append(
            f"the probe gets only the majority, since images x annotators x classes is above the "
            f"limit of {MOST_VOTE_BYTES:,}"
        )
        return None, ()
    column = {who: index for index, who in enumerate(names)}
    entries = [
        (image, column[who], named)
        for image, answers in enumerate(images)
        for who, answer in answers.items()
        for named in answer
    ]
    return Votes(np.array(entries), len(images), len(names), classes), tuple(map(printable, names))


def _pooled(images: Sequence[Answers], findings: Findings) -> Sequence[Answers]:
    """In a crowd, those with the fewest votes fill a few shared columns."""
    counts = Counter(who for votes in images for who in votes)
    if len(counts) <= MOST_ANNOTATORS:
        return images
    busiest = sorted(counts, key=lambda who: (-counts[who], who))
    own = set(busiest[: MOST_ANNOTATORS - POOLS])
    what = f"annotators who are pooled, up to {POOLS} votes an image, as they have the fewest"
    findings.note(what, busiest[len(own) :])
    return [
        {who: votes[who] for who in votes.keys() & own}
        | {f"(pool {n})": votes[x] for n, x in enumerate(sorted(votes.keys() - own)[:POOLS], 1)}
        for votes in images
    ]
