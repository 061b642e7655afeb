"""Weak labels: noisy labels, candidate sets and missing labels as one type."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.data.votes import Votes

LABEL_KINDS = frozenset({"clean", "noisy", "ambiguous", "semi"})


@dataclass(frozen=True, eq=False)
class WeakLabels:
    """An N x C mask of named classes, and for each row whether it surely holds the true class.

    A noisy label is an untrusted row, a candidate set a trusted one and a missing label a full
    one, so one set of labels can mix them. With several annotators, `mask` is their majority and
    `votes` lists what each of them said. Images with the same number in `groups` show one subject,
    so their labels cannot confirm each other.
    """

    mask: Tensor
    trusted: Tensor
    votes: Votes | None = None
    groups: Tensor | None = None

    def __post_init__(self) -> None:
        if self.mask.dtype != torch.bool or self.mask.ndim != 2:
            raise ValueError("the label mask must be a boolean tensor of images x classes")
        if self.trusted.dtype != torch.bool or self.trusted.shape != self.mask.shape[:1]:
            raise ValueError("`trusted` must be a boolean tensor with one entry an image")
        if self.votes and (self.votes.images, self.votes.classes) != self.mask.shape:
            raise ValueError("`votes` must be about the same images and classes as the mask")
        if self.groups is not None and self.groups.shape != self.trusted.shape:
            raise ValueError("`groups` must have one number an image")

    @classmethod
    def clean(cls, labels: Tensor, num_classes: int) -> WeakLabels:
        """Class indices that are known to be right."""
        return cls.candidates(one_hot(labels, num_classes))

    @classmethod
    def noisy(cls, labels: Tensor, num_classes: int) -> WeakLabels:
        """Class indices of which any may be wrong."""
        return cls(one_hot(labels, num_classes), torch.zeros_like(labels, dtype=torch.bool))

    @classmethod
    def candidates(cls, mask: Tensor) -> WeakLabels:
        """Candidate sets, each of which holds the true class."""
        return cls(mask, mask.new_ones(len(mask)))

    @classmethod
    def semi(cls, labels: Tensor, num_classes: int) -> WeakLabels:
        """Right class indices, with -1 where the label is missing."""
        missing = labels == -1
        known = one_hot(labels.masked_fill(missing, 0), num_classes)
        return cls.candidates(known | missing[:, None])

    def __len__(self) -> int:
        return len(self.mask)

    def __getitem__(self, rows: Tensor | slice) -> WeakLabels:
        votes = self.votes and self.votes[rows if isinstance(rows, slice) else rows.cpu().numpy()]
        groups = None if self.groups is None else self.groups[rows]
        return WeakLabels(self.mask[rows], self.trusted[rows], votes, groups)

    def to(self, device: torch.device | str) -> WeakLabels:
        groups = None if self.groups is None else self.groups.to(device)
        return WeakLabels(self.mask.to(device), self.trusted.to(device), self.votes, groups)

    def majority(self) -> WeakLabels:
        """Return the labels without the votes behind them."""
        return WeakLabels(self.mask, self.trusted, groups=self.groups)

    def by_annotator(self) -> list[WeakLabels]:
        """No vote is trusted, not even a set, since two annotators' sets may share no class."""
        if self.votes is None:
            return [self]
        masks = (torch.from_numpy(self.votes.mask(one)) for one in range(self.votes.annotators))
        return [WeakLabels(x.to(self.mask.device), torch.zeros_like(self.trusted)) for x in masks]

    @property
    def num_classes(self) -> int:
        return self.mask.shape[1]

    @property
    def labelled(self) -> Tensor:
        """The rows that say anything about the class."""
        return ~self.mask.all(dim=1)

    @property
    def doubtful(self) -> Tensor:
        """The rows that may be wrong. A full row cannot be, whatever `trusted` says."""
        return self.labelled & ~self.trusted

    def uniform(self) -> Tensor:
        """Each row's mask divided by its size."""
        return self.mask / self.mask.sum(dim=1, keepdim=True)

    def kinds(self) -> frozenset[str]:
        """Which of `LABEL_KINDS` a method must take to train on these labels."""
        sizes = self.mask.sum(dim=1)
        if (sizes == 0).any():
            row = int((sizes == 0).nonzero()[0])
            raise ValueError(f"row {row} of the labels names no class; a missing label names all")
        ambiguous = bool((self.labelled & (sizes > 1)).any())
        found = {
            "noisy": bool(self.doubtful.any()),
            "ambiguous": ambiguous,
            # Among candidate sets a full row is only the largest set.
            "semi": not ambiguous and not bool(self.labelled.all()),
        }
        return frozenset([kind for kind, present in found.items() if present] or ["clean"])

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(tuple(self.mask.shape)).encode())
        digest.update(self.mask.cpu().numpy().tobytes())
        digest.update(self.trusted.cpu().numpy().tobytes())
        for piece in self.votes.as_bytes() if self.votes else ():
            digest.update(piece)
        return digest.hexdigest()


def one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """Class indices as a boolean N x C mask."""
    if labels.ndim != 1 or labels.is_floating_point():
        raise ValueError("labels must be a one-dimensional tensor of integers")
    outside = (labels < 0) | (labels >= num_classes)
    if outside.any():
        raise ValueError(f"label {int(labels[outside][0])} is outside 0..{num_classes - 1}")
    return labels[:, None] == torch.arange(num_classes, device=labels.device)
