"""Whether synthetic images help a linear classifier on a frozen encoder's features.

Weighting the classes equally is the usual cure for a rare class, and costs nothing. So the images
have to beat that, and not only a classifier that ignores the imbalance.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.labels.crossfit import ProbeSettings
from delta_core.labels.heads import fit_head, logits_of, unit_rows
from delta_core.support.seeding import stream

RESAMPLES = 2000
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
    """Resample each class's held-out images, the same ones for both classifiers."""
    rng, means, resampled = stream(0, "usefulness"), [], []
    for label in true.unique():
        own = differences[true == label]
        rows = torch.randint(len(own), (RESAMPLES, len(own)), generator=rng)
        means.append(own.mean())
        resampled.append(own[rows].mean(dim=1))
    low, high = torch.stack(resampled).mean(dim=0).quantile(torch.tensor([0.025, 0.975])).tolist()
    return float(torch.stack(means).mean()), low, high
