"""Each training image's likeliest class, from a classifier's logits and the image's weak label.

It is ours, not the paper's. The logits' scale and the label noise are both fitted to the given
labels by maximum likelihood, so it needs no true label and no noise rate. A diffusion model's
logits come from the adaptive classifier.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.label_model import fit_by_likelihood, is_believable
from delta_core.labels import WeakLabels

SCALES = [2 ** (half / 2) for half in range(-8, 13)]
EM_ROUNDS = 15
MOST_FITTED = 2_000_000  # images x classes
LEAST_HELD_OUT = 200
COLLAPSED_SHARE = 0.05  # of the images that a class should get


@dataclass(frozen=True)
class Relabelled:
    posterior: Tensor  # N x C, given the image and its label
    order: Tensor  # the rows, the likeliest mistakes first
    flagged: Tensor  # the rows whose likeliest class is not in their label
    confidence: Tensor | None = None  # the model's own probability of that class
    warning: str | None = None  # why it is not to be believed


def relabel(logits: Tensor, labels: WeakLabels) -> Relabelled:
    """A trusted label is never overruled. Such rows come last, ordered by the logits' doubt."""
    logits, stride = logits.double(), 1 + logits.numel() // MOST_FITTED
    fits = [_fit(scale * logits[::stride], labels[::stride]) for scale in SCALES]
    # With no label to go by, all are equally likely, and the scale stays 1.
    best = max(range(len(SCALES)), key=lambda i: (round(fits[i][0], 9), SCALES[i] == 1))
    scaled = SCALES[best] * logits
    posterior = (scaled + _log_likelihood(fits[best][1], labels)).softmax(dim=1)
    return ranked(posterior, posterior, labels, predicted=scaled.softmax(dim=1))


def relabel_if_believable(
    logits: Tensor, labels: WeakLabels, held_out: Tensor | None = None
) -> Relabelled:
    """`relabel`, unless the model predicts the labels too poorly: then they stand.

    That is judged on the `held_out` rows, whose labels it has not trained on, if there are enough.
    On the others a model can only seem better than it is.
    """
    found = relabel(logits, labels)
    if not labels.doubtful.any():
        return found
    rows = held_out if held_out is not None and held_out.sum() >= LEAST_HELD_OUT else slice(None)
    centred = logits[rows].float().log_softmax(dim=1).clamp(min=-1e4)
    centred = (centred - centred.mean(dim=1, keepdim=True)) / centred.std(dim=1).mean().clamp(1e-6)
    model = fit_by_likelihood(centred, [labels[rows]], centred.new_zeros(labels.num_classes))
    if is_believable(model.predict(centred), [labels[rows]], label_error=1.0):
        return found
    warning = (
        "the model predicts the given labels too poorly to overrule them, so they stand. "
        "For photographs, use the default method of `delta-bench relabel`."
    )
    kept = functional.normalize((found.posterior + 1e-12) * labels.mask, p=1, dim=1)
    return ranked(kept, found.posterior, labels, warning)


def collapsed_classes(logits: Tensor, labels: WeakLabels) -> list[int]:
    """Those that the model gives almost no image, although the labels give them many."""
    if not labels.labelled.any():
        return []
    expected = len(logits) * labels.uniform()[labels.labelled].mean(dim=0)
    found = logits.argmax(dim=1).bincount(minlength=labels.num_classes)
    return (found + 1 < COLLAPSED_SHARE * expected).nonzero()[:, 0].tolist()


def ranked(
    posterior: Tensor,
    fitted: Tensor,
    labels: WeakLabels,
    warning: str | None = None,
    predicted: Tensor | None = None,
) -> Relabelled:
    """`posterior` decides. `fitted`, which differs where the labels were left to stand, orders."""
    inferred = posterior.argmax(dim=1, keepdim=True)
    flagged = ~labels.mask.gather(1, inferred)[:, 0]
    doubts = [  # as log-odds, since the probabilities of many mistakes round to 1
        (p * ~labels.mask).sum(dim=1).log() - (p * labels.mask).sum(dim=1).log()
        for p in (predicted, fitted)
        if p is not None
    ]
    order = torch.arange(len(posterior), device=posterior.device)
    for key in (*doubts, flagged.int()):  # the last key counts most
        order = order[key[order].argsort(descending=True, stable=True)]
    return Relabelled(posterior, order, flagged, fitted.gather(1, inferred)[:, 0], warning)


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
