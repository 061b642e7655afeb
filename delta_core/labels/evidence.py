"""Weak labels as a list of votes, so that a label model's work follows the votes given."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.weak import WeakLabels
from delta_core.support.seeding import stream

MOST_MATRIX_ENTRIES = 4_000_000  # All the annotators' flip matrices share these.
LEAST_POOLS = 4
ENTRIES_AT_ONCE = 4_000_000
TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Evidence:
    """`allowed` is the N x C mask of the classes that trusted labels leave possible.

    Every label that may be wrong is a vote, by an `annotator` on an `image`. A vote names one class
    or several, so `named` lists the classes and `vote` says whose each of them is.
    """

    allowed: Tensor
    image: Tensor
    annotator: Tensor
    vote: Tensor
    named: Tensor
    annotators: int

    @classmethod
    def of(cls, labels: WeakLabels, doubt_sets: bool = False, pooled: bool = True) -> Evidence:
        """With `doubt_sets`, the candidate sets are a further annotator's votes.

        Unless they are `pooled`, the annotators keep their numbers however many they are.
        """
        mask = labels.mask
        if labels.votes is not None:  # Two annotators' sets may share no class, so sets are votes.
            entries = torch.tensor(labels.votes.entries, device=mask.device)
            is_sure = labels.trusted & (mask.sum(dim=1) == 1)
            each = cls._listed(mask | ~is_sure[:, None], *entries.T)
            return each._pooled(mask) if pooled else each
        is_set = labels.labelled & (mask.sum(dim=1) > 1) & doubt_sets
        doubted = labels.doubtful | is_set
        image, named = (mask & doubted[:, None]).nonzero().T
        return cls._listed(mask | doubted[:, None], image, is_set[image].long(), named)

    @classmethod
    def _listed(cls, allowed: Tensor, image: Tensor, annotator: Tensor, named: Tensor) -> Evidence:
        count = int(annotator.max()) + 1 if len(annotator) else 1
        pairs, vote = (image * count + annotator).unique(return_inverse=True)
        return cls(allowed, pairs // count, pairs % count, vote, named, count)

    def _pooled(self, majority: Tensor) -> Evidence:
        """If there is no room for a matrix each, those who agree about as often share one."""
        pools = max(LEAST_POOLS, MOST_MATRIX_ENTRIES // self.classes**2)
        if self.annotators <= pools:
            return self
        agreed = self.share_held(majority)
        rate = (_sums(self.annotator, agreed) + agreed.mean()) / (self.annotator.bincount() + 1)
        pool = rate.argsort(stable=True).argsort() * pools // self.annotators
        return replace(self, annotator=pool[self.annotator], annotators=pools)

    def knowing(self, classes: Tensor) -> Evidence:
        """Add each image's true class, or -1. The votes stay, since they show how people err."""
        allowed, rows = self.allowed.clone(), classes >= 0
        allowed[rows] = functional.one_hot(classes[rows], self.classes).bool()
        return replace(self, allowed=allowed)

    def by(self, annotator: int) -> Evidence:
        """Keep only one annotator's votes."""
        theirs = (self.annotator == annotator)[self.vote]
        image = self.image[self.vote[theirs]]
        return self._listed(self.allowed, image, torch.zeros_like(image), self.named[theirs])

    def __len__(self) -> int:
        return len(self.allowed)

    def __getitem__(self, rows: Tensor | slice) -> Evidence:
        """Return the evidence on these images, which must be in increasing order."""
        kept = self.allowed.new_zeros(len(self))
        kept[rows] = True
        votes = kept[self.image]
        entries = votes[self.vote]
        image, vote = (kept.cumsum(0) - 1)[self.image[votes]], (votes.cumsum(0) - 1)[self.vote]
        parts = image, self.annotator[votes], vote[entries], self.named[entries]
        return Evidence(self.allowed[rows], *parts, self.annotators)

    @property
    def classes(self) -> int:
        return self.allowed.shape[1]

    @property
    def size(self) -> int:
        """A label model handles this many numbers in one pass."""
        return max(len(self), len(self.named)) * self.classes

    @cached_property
    def counts(self) -> Tensor:
        """Count the votes on each image."""
        return self.image.bincount(minlength=len(self))

    @cached_property
    def labelled(self) -> Tensor:
        return (self.counts > 0) | ~self.allowed.all(dim=1)

    def correlation(self, logits: Tensor) -> float:
        """Estimate how far the votes on one image err together, from 0 to 1.

        It looks where the classifier is surest, since its own mistakes would look like theirs.
        """
        if not (several := self.counts > 1).any():
            return 0.0
        top = logits.topk(2, dim=1)
        margin = top.values[:, 0] - top.values[:, 1]
        counted = (several & (margin >= margin[several].median()))[self.image]
        agrees = (self.named == top.indices[self.image[self.vote], 0]).float()
        held, who = _sums(self.vote, agrees)[counted], self.annotator[counted]
        surprise = held - (_sums(who, held) / who.bincount().clamp(min=1))[who]
        image, squares = self.image[counted], surprise.square()
        together = _sums(image, surprise).square().sum() - squares.sum()
        return float((together / (squares @ (self.counts[image] - 1.0) + 1)).clamp(0, 1))

    def some(self, most: int, among: Tensor | None = None) -> Tensor:
        """Choose rows at random, so that their `size` is about `most`."""
        rows = torch.arange(len(self), device=self.allowed.device)
        rows = rows if among is None else rows[among]
        count = max(1, len(rows) * most // max(1, self[rows].size))
        chosen = torch.randperm(len(rows), generator=stream(0, "rows to fit"))[:count]
        return rows[chosen.sort().values.to(rows.device)]

    def parts(self) -> Iterator[tuple[slice, Evidence]]:
        step = max(1, len(self) * ENTRIES_AT_ONCE // max(1, self.size))
        for rows in (slice(start, start + step) for start in range(0, len(self), step)):
            yield rows, self if step >= len(self) else self[rows]

    def of_entries(self, matrices: Tensor) -> Tensor:
        """Return T[y, z] for every class y, in a row for each named class z."""
        columns = matrices.transpose(1, 2).reshape(-1, self.classes)
        return columns.index_select(0, self.annotator[self.vote] * self.classes + self.named)

    def of_votes(self, matrices: Tensor) -> Tensor:
        """Return p(vote | each class), which for a set is the sum over its members."""
        each = self.of_entries(matrices)
        return each.new_zeros(len(self.image), self.classes).index_add(0, self.vote, each)

    def log_likelihood(self, matrices: Tensor, correlation: float = 0.0) -> Tensor:
        """Return the N x C ln p(an image's labels | each class). Correlated votes count less."""
        each = self.of_votes(matrices).clamp(min=TINY).log()
        each = each / (1 + correlation * (self.counts[self.image, None] - 1))
        return self.allowed.to(matrices).log().index_add(0, self.image, each)

    def share_held(self, posterior: Tensor) -> Tensor:
        """Return for each vote the probability that it names the true class."""
        each = posterior[self.image[self.vote], self.named].float()
        return each.new_zeros(len(self.image)).index_add(0, self.vote, each).clamp(max=1)

    def targets(self) -> Tensor:
        """Turn each image's labels into one distribution, which is all zeros if it has none."""
        found = torch.zeros_like(self.allowed, dtype=torch.float32)
        found.index_put_(
            (self.image[self.vote], self.named), 1 / self.vote.bincount()[self.vote], True
        )
        trusted = ~self.allowed.all(dim=1)
        found[trusted] = self.allowed[trusted].float()
        return functional.normalize(found, p=1, dim=1)


def _sums(index: Tensor, values: Tensor) -> Tensor:
    """Add up the values of each index. A weighted bincount is not deterministic on a GPU."""
    return values.new_zeros(int(index.max()) + 1).index_add(0, index, values)
