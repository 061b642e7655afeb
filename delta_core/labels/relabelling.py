"""Inferring each training image's class from a classifier's logits and the image's weak label.

It is ours, not the paper's. The logits' scale, the classes' prior and the label noise are fitted to
the given labels by maximum likelihood, so it needs no true label and no noise rate. A diffusion
model's logits come from the adaptive classifier.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.evidence import Evidence
from delta_core.labels.label_model import LabelModel, fit_by_likelihood, is_believable
from delta_core.labels.weak import WeakLabels

LEAST_HELD_OUT = 200
COLLAPSED_SHARE = 0.05  # A class has collapsed if it gets less than this share of its images.


@dataclass(frozen=True)
class Relabelled:
    """The `posterior` is N x C, given each image and its label.

    A row is `flagged` if its label lacks the likeliest class, and `confidence` is the model's own
    probability of that class. `order` lists the rows with the likeliest mistakes first. A `warning`
    says why the model is not to be believed.
    """

    posterior: Tensor
    order: Tensor
    flagged: Tensor
    confidence: Tensor
    warning: str | None


def relabel(logits: Tensor, labels: WeakLabels) -> Relabelled:
    """A trusted label is never overruled. Such rows come last, ordered by the logits' doubt."""
    if logits.is_mps:  # Apple GPUs lack float64.
        logits, labels = logits.cpu(), labels.to(torch.device("cpu"))
    scaled, given = logits.double(), labels.mask.double().log()
    # With no label to go by, the logits stay as they are.
    if labels.labelled.any():
        centred, model = _fitted(logits, labels)
        scaled = model.scale * centred.double() + model.bias
        given = _as_one(labels).log_likelihood(model.matrices.double())
    posterior = (scaled + given).softmax(dim=1)
    return ranked(posterior, posterior, labels, predicted=scaled.softmax(dim=1))


def relabel_if_believable(
    logits: Tensor, labels: WeakLabels, held_out: Tensor | None = None
) -> Relabelled:
    """Do as `relabel` does, but let the labels stand if the model predicts them too poorly.

    That is judged on the `held_out` rows, whose labels it has not trained on, if there are enough.
    On the others a model can only seem better than it is.
    """
    found = relabel(logits, labels)
    if not labels.doubtful.any():
        return found
    rows = held_out if held_out is not None and held_out.sum() >= LEAST_HELD_OUT else slice(None)
    centred, model = _fitted(logits[rows], labels[rows])
    if is_believable(model.predict(centred), labels[rows], label_error=1.0):
        return found
    warning = (
        "the model predicts the given labels too poorly to overrule them, so they stand. "
        "To find wrong labels of photographs, use the default method of `delta-bench relabel`."
    )
    kept = functional.normalize((found.posterior + 1e-12) * labels.mask, p=1, dim=1)
    return ranked(kept, found.posterior, labels, warning)


def label_log_likelihood(logits: Tensor, labels: WeakLabels) -> float:
    """Return the mean of ln p(weak label | image), which needs no true label.

    The logits' scale and the label noise are fitted first, so that a model gains nothing from its
    temperature, and one that predicts the true class can explain wrong labels too.
    """
    centred, model = _fitted(logits, labels)
    return float(model.log_likelihood(centred, _as_one(labels))) / len(labels)


def collapsed_classes(logits: Tensor, labels: WeakLabels) -> list[int]:
    """List the classes that the model gives almost no image, although the labels give them many."""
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
    """`posterior` picks the classes. `fitted` sorts the rows, even if it may overrule no label."""
    inferred = posterior.argmax(dim=1, keepdim=True)
    flagged = ~labels.mask.gather(1, inferred)[:, 0]
    doubts = [  # They are log-odds, since the probabilities of many mistakes round to 1.
        (p * ~labels.mask).sum(dim=1).log() - (p * labels.mask).sum(dim=1).log()
        for p in (predicted, fitted)
        if p is not None
    ]
    order = torch.arange(len(posterior), device=posterior.device)
    for key in (*doubts, flagged.int()):  # The last key counts most.
        order = order[key[order].argsort(descending=True, stable=True)]
    return Relabelled(posterior, order, flagged, fitted.gather(1, inferred)[:, 0], warning)


def _fitted(logits: Tensor, labels: WeakLabels) -> tuple[Tensor, LabelModel]:
    """Standardise the logits, and fit the model that best explains the labels from them.

    Its bias holds the classes' prior, and makes up for a rare class being denoised worse.
    """
    centred = logits.float().log_softmax(dim=1).clamp(min=-1e4)
    centred = (centred - centred.mean(dim=1, keepdim=True)) / centred.std(dim=1).mean().clamp(1e-6)
    return centred, fit_by_likelihood(
        centred, _as_one(labels), centred.new_zeros(labels.num_classes)
    )


def _as_one(labels: WeakLabels) -> Evidence:
    """A trained model has seen only the annotators' majority, so it is compared with that."""
    return Evidence.of(labels.majority())
