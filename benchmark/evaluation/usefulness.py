"""Whether synthetic images help a linear classifier on a frozen encoder's features.

Weighting the classes equally is the usual cure for a rare class, and costs nothing. So the images
have to beat that, and not only a classifier that ignores the imbalance.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.labels.crossfit import ProbeSettings
from delta_core.labels.heads import fit_head, logits_of, unit_rows

Z_95 = 1.96
PLAIN, WEIGHTED, FILLED = (
    "Real images",
    "Real images, classes weighted",
    "Real and synthetic images",
)


@dataclass(frozen=True)
class Labelled:
    """N x F `features`, and N x C `weights` that say what each image counts for in each class."""

    features: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Usefulness:
    """All is in percent. A gain is that of the synthetic images, with its 95% interval."""

    recalls: dict[str, Tensor]  # A class with no held-out image has NaN.
    gains: dict[str, tuple[float, float, float]]


def usefulness(real: Labelled, synthetic: Labelled, test: Tensor, true: Tensor) -> Usefulness:
    """Score the mean over classes of their recall, on the `test` features of the classes `true`."""
    centre, classes = real.features.mean(dim=0), real.weights.shape[1]
    both = Labelled(
        *map(torch.cat, zip(vars(real).values(), vars(synthetic).values(), strict=True))
    )
    right = {}
    for name, data in {PLAIN: real, WEIGHTED: real, FILLED: both}.items():
        inputs, decay = unit_rows(data.features, centre), ProbeSettings.weight_decay
        head = fit_head(inputs, data.weights, decay, None, balanced=name != PLAIN)
        right[name] = 100.0 * (logits_of(unit_rows(test, centre), head).argmax(dim=1) == true)
    recalls = {
        name: torch.stack([x[true == c].mean() for c in range(classes)])
        for name, x in right.items()
    }
    gains = {name: _gain(right[FILLED] - right[name], true) for name in (PLAIN, WEIGHTED)}
    return Usefulness(recalls, gains)


def _gain(differences: Tensor, true: Tensor) -> tuple[float, float, float]:
    """This is McNemar's test with its correction for continuity, with all classes weighted alike.

    A bootstrap would find no spread in a rare class whose few held-out images agree.
    """
    weights = 1 / (true.bincount()[true] * len(true.unique()))
    gain = float(weights @ differences)
    margin = float(Z_95 * (weights * differences).norm() + 100 * weights.max())
    return gain, gain - margin, gain + margin
