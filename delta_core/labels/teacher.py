"""A fixed posterior for a generator to train on, from a cross-fitted linear classifier.

It is ours, not the paper's. Unlike the cleaning of labels, which must seldom be wrong when it
overrules a person, this always takes the likeliest reading.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.data.neighbours import nearest
from delta_core.labels.crossfit import Folds, ProbeSettings
from delta_core.labels.evidence import Evidence
from delta_core.labels.heads import unit_rows
from delta_core.labels.weak import WeakLabels

NEIGHBOURS_FOR_SETS, NEIGHBOURS_FOR_STRAYS, EM_STEPS = 15, 30, 20
ODDS_A_NEIGHBOUR = 3.0


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(ProbeSettings):
    ask_neighbours: bool = True  # A candidate set starts as the classes that its neighbours allow.
    doubt_sets: bool = True  # A candidate set may lack the true class.
    find_strays: bool = True  # An image may have none of the classes.


@dataclass(frozen=True)
class Teaching:
    """`posterior` is N x C, and `belongs` is each image's probability of having any class."""

    centre: Tensor
    head: Tensor
    posterior: Tensor
    belongs: Tensor


@torch.no_grad()
def teach(inputs: Tensor, labels: WeakLabels, settings: TeacherSettings, seed: int) -> Teaching:
    """Infer the classes of N x D `inputs`."""
    centre, evidence = inputs.mean(dim=0), Evidence.of(labels)
    features, start = unit_rows(inputs, centre), evidence.targets()
    has_sets = "ambiguous" in labels.kinds()
    if settings.ask_neighbours and has_sets:
        start = _narrowed(start, features, labels)
    folds = Folds(features, evidence, labels.groups, settings, seed)
    logits, model = folds.em(start)
    if settings.doubt_sets and has_sets:
        # Large sets say little, so the doubt starts from what they give when they are trusted.
        evidence = Evidence.of(labels, doubt_sets=True)
        start = (settings.sharpening * logits + model.bias).softmax(dim=1)
        folds = Folds(features, evidence, labels.groups, settings, seed)
        logits, model = folds.em(start)
    posterior = model.posterior(logits, evidence)
    agrees = labels.mask.gather(1, model.predict(logits).argmax(dim=1, keepdim=True))[:, 0]
    belongs = torch.ones_like(posterior[:, 0])
    if settings.find_strays and labels.doubtful.any():
        belongs = _belonging(features, agrees, labels)
    return Teaching(centre, folds.head(posterior * belongs[:, None]), posterior, belongs)


def _narrowed(targets: Tensor, features: Tensor, labels: WeakLabels) -> Tensor:
    """Within each set, favour the classes that the nearest images' labels allow too.

    With even shares, a rare class's few images drown among the sets that hold it by chance, and EM
    then loses the class.
    """
    allowing = torch.zeros_like(targets)
    for others in _neighbours(features, NEIGHBOURS_FOR_SETS).T:
        allowing += labels.mask[others]
    narrowed = (targets.log() + math.log(ODDS_A_NEIGHBOUR) * allowing).softmax(dim=1)
    return torch.where(targets.any(dim=1, keepdim=True), narrowed, targets)


def _belonging(features: Tensor, agrees: Tensor, labels: WeakLabels) -> Tensor:
    """Among images of no class, the labels agree with the classifier only as often as by chance.

    So each image and its neighbours come from one of two groups, whose sizes are found by EM.
    """
    others = _neighbours(features, NEIGHBOURS_FOR_STRAYS)
    near = torch.cat([torch.arange(len(others), device=others.device)[:, None], others], dim=1)
    # Only a label that may be wrong says anything here.
    tested, chance = labels.doubtful.float(), 1 / labels.num_classes
    hits, trials = (agrees * tested)[near].sum(dim=1), tested[near].sum(dim=1)
    belongs = torch.full_like(tested, 0.9)
    for _ in range(EM_STEPS):
        rate = ((belongs * agrees) @ tested + 1) / (belongs @ tested + 2)
        evidence = hits * (rate / chance).log()
        evidence += (trials - hits) * ((1 - rate) / (1 - chance)).log()
        belongs = (evidence + belongs.mean().logit(1e-6)).sigmoid()
    return torch.where(labels.labelled & labels.trusted, 1.0, belongs)


def _neighbours(features: Tensor, count: int) -> Tensor:
    return torch.from_numpy(nearest(features.cpu().numpy(), count)[0]).to(features.device)
