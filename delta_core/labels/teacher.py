"""A fixed posterior for a generator to train on, from a cross-fitted linear classifier.

It is ours, not the paper's. Unlike the cleaning of labels, which must seldom be wrong when it
overrules a person, this always takes the likeliest reading.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from delta_core.data.neighbours import nearest
from delta_core.labels.crossfit import Folds, ProbeSettings
from delta_core.labels.evidence import Evidence
from delta_core.labels.heads import unit_rows
from delta_core.labels.weak import WeakLabels

NEIGHBOURS, EM_STEPS = 30, 20


@dataclass(frozen=True)
class Teaching:
    """`posterior` is N x C, and `belongs` is each image's probability of having any class."""

    centre: Tensor
    head: Tensor
    posterior: Tensor
    belongs: Tensor


@torch.no_grad()
def teach(
    inputs: Tensor,
    labels: WeakLabels,
    settings: ProbeSettings,
    seed: int,
    doubt_sets: bool,
    find_strays: bool,
) -> Teaching:
    """Infer the classes of N x D `inputs`. With `doubt_sets`, a set may lack the true class."""
    centre, evidence = inputs.mean(dim=0), Evidence.of(labels)
    features = unit_rows(inputs, centre)
    folds = Folds(features, evidence, labels.groups, settings, seed)
    logits, model = folds.em(evidence.targets())
    if doubt_sets and "ambiguous" in labels.kinds():
        # Large sets say little, so the doubt starts from what they give when they are trusted.
        evidence = Evidence.of(labels, doubt_sets=True)
        start = (settings.sharpening * logits + model.bias).softmax(dim=1)
        folds = Folds(features, evidence, labels.groups, settings, seed)
        logits, model = folds.em(start)
    posterior = model.posterior(logits, evidence)
    agrees = labels.mask.gather(1, model.predict(logits).argmax(dim=1, keepdim=True))[:, 0]
    belongs = torch.ones_like(posterior[:, 0])
    if find_strays and labels.doubtful.any():
        belongs = _belonging(features, agrees, labels)
    return Teaching(centre, folds.head(posterior * belongs[:, None]), posterior, belongs)


def _belonging(features: Tensor, agrees: Tensor, labels: WeakLabels) -> Tensor:
    """Among images of no class, the labels agree with the classifier only as often as by chance.

    So each image and its neighbours come from one of two groups, whose sizes are found by EM.
    """
    others = torch.from_numpy(nearest(features.cpu().numpy(), NEIGHBOURS)[0]).to(features.device)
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
