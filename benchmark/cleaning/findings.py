"""What a classifier makes of each image's label: the rows of labels.csv, and their summary."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from benchmark.datasets.image_set import ImageSet, Split
from delta_core import WeakLabels
from delta_core.labels.label_model import wrong_share
from delta_core.labels.relabelling import Relabelled

CONFUSED_PAIRS = 5
LISTED_ANNOTATORS = 10


class Finding(NamedTuple):
    """This is about one image. Its fields are the columns of labels.csv."""

    file: str
    given: str
    inferred: str
    confidence: float


@dataclass(frozen=True)
class Findings:
    """`labels`, `relabelled`, `files` and `images` have a row for each image, in the same order."""

    labels: WeakLabels
    relabelled: Relabelled
    class_names: Sequence[str]
    files: Sequence[str]
    images: Split | None = None
    annotator_names: Sequence[str] = ()

    @classmethod
    def in_dataset(
        cls, data: ImageSet, labels: WeakLabels, relabelled: Relabelled, rows: Tensor | None = None
    ) -> "Findings":
        """`relabelled` is about the training images at `rows`, or by default about all of them."""
        train, numbers = data.train, np.arange(len(labels))
        if rows is not None:
            train, labels, numbers = train[rows.numpy()], labels[rows], rows.numpy()
        files = [f"train/{n}" for n in numbers] if train.files is None else train.files.tolist()
        return cls(labels, relabelled, data.class_names, files, train, data.annotators)

    @cached_property
    def posterior(self) -> Tensor:
        return self.relabelled.posterior.cpu().float()

    @cached_property
    def by_doubt(self) -> dict[int, Finding]:
        """Map each image's row to its finding. The likeliest mistakes come first."""
        names, masks = self.class_names, self.labels.mask.numpy()
        inferred, sure = self.posterior.argmax(dim=1).tolist(), self.relabelled.confidence.tolist()
        return {
            n: Finding(self.files[n], label_text(masks[n], names), names[inferred[n]], sure[n])
            for n in self.relabelled.order.tolist()
        }

    @cached_property
    def suspects(self) -> list[int]:
        """List the rows whose label lacks the inferred class, the likeliest mistakes first."""
        return self.relabelled.order[: int(self.relabelled.flagged.sum())].tolist()

    @cached_property
    def annotators(self) -> dict[str, WeakLabels]:
        """Give the votes of each person who has voted on any of these images."""
        each = [] if self.labels.votes is None else self.labels.by_annotator()
        named = zip(self.annotator_names or map(str, range(1, len(each) + 1)), each, strict=False)
        return {name: votes for name, votes in named if votes.labelled.any()}

    def counts(self) -> dict[str, Any]:
        """Sum the findings up for JSON. A key with nothing to say is left out."""
        labels = self.labels
        counts: dict[str, Any] = {"images": len(labels), "flagged": len(self.suspects)}
        if filled := int((labels.mask.sum(dim=1) > 1).sum()):
            counts["filled"] = filled
        if self.relabelled.warning:
            counts["warning"] = self.relabelled.warning
        elif labels.doubtful.any():
            counts["wrong_percent"] = round(100 * wrong_share(self.posterior, [labels]), 2)
        pairs = Counter(
            (x.given, x.inferred) for x in map(self.by_doubt.__getitem__, self.suspects)
        )
        if pairs:
            counts["confused"] = [[*pair, n] for pair, n in pairs.most_common(CONFUSED_PAIRS)]
        reliability = [
            {
                "name": name,
                "votes": int(votes.labelled.sum()),
                "right_percent": round(100 * (1 - wrong_share(self.posterior, [votes])), 2),
            }
            for name, votes in self.annotators.items()
        ]
        if reliability:
            counts["annotators"] = sorted(reliability, key=itemgetter("right_percent"))
        return counts


def label_text(mask: NDArray[np.bool_], names: Sequence[str]) -> str:
    """Write a label as a table does: `cat`, `cat|dog`, or nothing if it is missing."""
    return "" if mask.all() else "|".join(names[index] for index in np.flatnonzero(mask).tolist())


def summary_lines(counts: Mapping[str, Any]) -> list[str]:
    lines = [f"Warning: {counts['warning']}"] if "warning" in counts else []
    lines.append(f"{counts['flagged']:,} of {counts['images']:,} images are flagged.")
    if "wrong_percent" in counts:
        lines[-1] += f" An estimated {counts['wrong_percent']:.1f}% of the single labels are wrong."
    if filled := counts.get("filled"):
        lines.append(f"{filled:,} with a candidate set or no label have been given a class.")
    if pairs := counts.get("confused"):
        lines.append("The most confused pairs:")
        lines += [f"{n:7,} labelled {given}, inferred {inferred}" for given, inferred, n in pairs]
    if annotators := counts.get("annotators"):
        lines.append("The share of votes that seem right, the least reliable annotator first:")
        lines += [
            f"{x['right_percent']:6.1f}% of {x['votes']:,} by {x['name']}"
            for x in annotators[:LISTED_ANNOTATORS]
        ]
        if more := annotators[LISTED_ANNOTATORS:]:
            lines.append(f"The page lists {len(more)} more.")
    return lines
