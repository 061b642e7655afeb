"""Each training image's likeliest class, from a classifier's logits and the image's weak label.

It is ours, not the paper's. The logits' scale and the label noise are both fitted to the given
labels by maximum likelihood, so it needs no true label and no noise rate.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.labels import WeakLabels

SCALES = [2 ** (half / 2) for half in range(-8, 13)]
EM_ROUNDS = 15
MOST_FITTED = 2_000_000  # images x classes


@dataclass(frozen=True)
class Relabelled:
    posterior: Tensor  # N x C, given the image and its label
    order: Tensor  # the rows, the likeliest mistakes first
    flagged: Tensor  # the rows whose likeliest class is not in their label


def relabel(logits: Tensor, labels: WeakLabels) -> Relabelled:
    """A trusted label is never overruled. Such rows come last, ordered by the logits' doubt."""
    logits, stride = logits.double(), 1 + logits.numel() // MOST_FITTED
    fits = [_fit(scale * logits[::stride], labels[::stride]) for scale in SCALES]
    # With no label to go by, all are equally likely, and the scale stays 1.
    best = max(range(len(SCALES)), key=lambda i: (round(fits[i][0], 9), SCALES[i] == 1))
    scaled = SCALES[best] * logits
    posterior = (scaled + _log_likelihood(fits[best][1], labels)).softmax(dim=1)
    flagged = ~labels.mask.gather(1, posterior.argmax(dim=1, keepdim=True))[:, 0]
    doubts = [(p * ~labels.mask).sum(dim=1) for p in (scaled.softmax(dim=1), posterior)]
    order = torch.arange(len(logits), device=logits.device)
    for key in (*doubts, flagged.int()):  # the last key counts most
        order = order[key[order].argsort(descending=True, stable=True)]
    return Relabelled(posterior, order, flagged)


def _fit(logits: Tensor, labels: WeakLabels) -> tuple[float, Tensor]:
    """The labels' mean log-likelihood, under the T[y, z] = p(label z | class y) that EM finds."""
    log_p, classes = logits.log_softmax(dim=1), labels.num_classes
    p, given = log_p[labels.doubtful].exp(), labels.mask[labels.doubtful].to(logits)
    kept = torch.eye(classes).to(logits)
    flipped = (1 - kept) / (classes - 1)
    matrix = flipped.lerp(kept, 0.8)
    for _ in range(EM_ROUNDS if len(given) else 0):
        joint = p * (given @ matrix.T)
        counts = (joint / joint.sum(dim=1, keepdim=True)).T @ given
        # A row of few images leans on the mean rate, as if it had one more image for each class.
        right = (counts.trace() + 1) / (counts.sum() + 2)
        counts += classes * flipped.lerp(kept, right)
        # Labels mean nothing unless a class keeps its own more often than it gets any one other.
        counts = torch.minimum(counts, counts.diagonal()[:, None])
        matrix = counts / counts.sum(dim=1, keepdim=True)
    return float((log_p + _log_likelihood(matrix, labels)).logsumexp(dim=1).mean()), matrix


def _log_likelihood(matrix: Tensor, labels: WeakLabels) -> Tensor:
    """N x C: log p(the row's label | each class), up to a constant for a trusted row."""
    mask = labels.mask.to(matrix)
    return torch.where(labels.doubtful[:, None], mask @ matrix.T, mask).log()
