"""What to believe about each image's class, from two readings of the probe's predictions.

Where the classifier says "maple" and the label "oak", either may have erred. The cautious reading
takes every wrong label as equally likely, so it blames the classifier for look-alikes. The bold one
is the probe's own, which lets people confuse look-alikes too. The bold reading gets weight where it
changes far more labels of a pair of classes than the classifier's own confusions can explain.
Checked labels then correct that weight, and the confidence.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from delta_core import WeakLabels
from delta_core.labels.crossfit import Folds, ProbeSettings, Rounds, fit_to_trusted
from delta_core.labels.evidence import TINY, Evidence
from delta_core.labels.label_model import (
    LEAST_SKILL,
    fit_by_em,
    fit_by_likelihood,
    flip_counts,
    sure_skill,
)

# The readings weigh the same at this many extra changes for each confusion of the classifier.
EVEN_RATIO = 1.15
# The weight's log-odds rise this steeply with the log of that ratio, over all pairs and for one.
STEEPNESS, PAIR_STEEPNESS = 6.0, 3.0
LOOK_ALIKE_SHARE = 0.05  # A class has look-alikes if more than this share of it is confused.
LEAST_CONFUSIONS = 0.1  # This keeps the ratio finite where no class is ever confused.
PRIOR_CONFUSIONS = 3.0  # A pair's ratio leans on that of all pairs, as if it had this many more.
# These are the priors' spreads, for the shift of the weight's log-odds and for the power's log.
SHIFT_SPREAD, POWER_SPREAD = 3.0, 0.25
SLIPS = 0.003  # This share of checked labels is wrong too.
MISFIT = 0.06  # The range of the share of wrong labels is widened by this share of itself.
MOST_CALIBRATING = 5000


@dataclass(frozen=True)
class Beliefs:
    """`posterior` is N x C, given each image and its label.

    `seen` is the class that the image alone suggests. `at_stake` is how far the two readings of an
    image differ, if neither has prevailed. `confusions` counts, for each two classes, the images
    that the classifier expects to mistake. `skill` is None if it predicts no better than chance.
    The share of wrong labels among the unchecked ones lies in `wrong_range`.
    """

    posterior: Tensor
    seen: Tensor
    at_stake: Tensor
    confusions: Tensor
    wrong_range: tuple[float, float] | None
    skill: float | None

    @property
    def may_overrule(self) -> bool:
        return self.skill is not None and self.skill >= LEAST_SKILL


@torch.no_grad()
def believe(
    features: Tensor,
    labels: WeakLabels,
    checked: Tensor,
    calibrating: Tensor,
    settings: ProbeSettings,
    seed: int,
) -> Beliefs:
    """`features` have unit length. `checked` has the class that a person has confirmed, or -1.

    All of those teach the classifier, and those that are `calibrating` also weigh the readings.
    """
    folds = Folds(features, Evidence.of(labels).knowing(checked), labels.groups, settings, seed)
    rounds = folds.rounds()
    known = torch.where(checked[:, None] < 0, labels.mask, folds.evidence.allowed)
    skill = sure_skill(rounds.best.predict(), WeakLabels(known, labels.trusted))
    predicted = rounds.sharp.predict(rounds.logits)
    seen, confusions = predicted.argmax(dim=1), (predicted.T @ predicted).fill_diagonal_(0)
    del folds, predicted  # Each holds tensors as large as a posterior.
    cautious, bold, log_odds = _weighed_readings(rounds, labels, checked, confusions)
    # In a small set a checked label reaches its own prediction, and would argue for certainty.
    most_power = math.inf if rounds.trained.logits is rounds.logits else 1.0
    del rounds

    rows = ((checked >= 0) & calibrating).nonzero()[:MOST_CALIBRATING, 0]
    answered = (x[rows].cpu() for x in (cautious, bold, log_odds, checked))
    shift, spread, power = _calibration(*answered)
    weight, is_open = (log_odds + shift).sigmoid(), labels.doubtful & (checked < 0)
    least, most = (1 - (x * labels.mask).sum(dim=1)[is_open] for x in (cautious, bold))
    return Beliefs(
        posterior=_blend(cautious, bold, weight, min(power, most_power)).cpu(),
        seen=seen.cpu(),
        at_stake=(weight * (1 - weight) * (bold - cautious).abs_().sum(dim=1)).cpu(),
        confusions=confusions.cpu(),
        wrong_range=_range(least, most, log_odds[is_open] + shift, spread) if len(most) else None,
        skill=skill,
    )


def _weighed_readings(
    rounds: Rounds, labels: WeakLabels, checked: Tensor, confusions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the cautious and the bold posterior, and the log-odds of the second."""
    if labels.votes is None:
        cautious, bold = _readings(rounds, labels, checked)
        return cautious, bold, _log_odds_of_bold(cautious, bold, labels, confusions)
    # A crowd's votes on a hard image err together, which shows best in their majority.
    majority = labels.majority()
    sharp = fit_by_em(rounds.logits, Evidence.of(majority), rounds.sharp.scale)
    log_odds = _weighed_readings(replace(rounds, sharp=sharp), majority, checked, confusions)[2]
    return *_readings(rounds, labels, checked), log_odds


def _readings(rounds: Rounds, labels: WeakLabels, checked: Tensor) -> tuple[Tensor, Tensor]:
    """Return the cautious and the bold posterior, which no row's own check enters."""
    logits, evidence = rounds.logits, Evidence.of(labels, doubt_sets=True)
    if len(evidence.image):
        # In a small set the EM's logits are too sure, and those of the nested folds less accurate.
        mean = logits if rounds.trained.logits is logits else (logits + rounds.trained.logits) / 2
        model = fit_by_likelihood(mean, evidence.knowing(checked), rounds.sharp.bias, even=True)
        cautious = bold = model.posterior(mean, evidence)
    else:
        cautious = bold = fit_to_trusted(rounds, evidence.knowing(checked)).posterior(
            logits, evidence
        )
    if labels.doubtful.any():
        bold = rounds.sharp.posterior(logits, Evidence.of(labels), rounds.sharp_share())
        is_set = labels.labelled & ~labels.doubtful
        bold[is_set] = cautious[is_set]
    return cautious, bold


def _log_odds_of_bold(
    cautious: Tensor, bold: Tensor, labels: WeakLabels, confusions: Tensor
) -> Tensor:
    """Compare the bold reading's extra changes with the confusions of each image's two classes."""
    given, rival = labels.mask.byte().argmax(dim=1), bold.masked_fill(labels.mask, -1).argmax(dim=1)
    rows, votes = labels.doubtful, Evidence.of(labels)
    # The probe draws a sharp boundary even between classes that blend into each other, and then
    # expects fewer confusions than it makes.
    shares = confusions.sum(dim=1) / (bold.sum(dim=0) + 1)
    hidden = ((shares + shares[:, None]) / 2 / LOOK_ALIKE_SHARE).clamp(min=1)
    confusions = confusions * hidden * len(votes.image) / len(votes)
    changes, errors = (
        flip_counts(x, votes).sum(dim=0).T.fill_diagonal_(0) for x in (bold, cautious)
    )
    extra = (changes - errors.sum(dim=0) / (len(errors) - 1)).fill_diagonal_(0)
    overall = extra.sum().clamp(min=0) / (confusions.sum() + LEAST_CONFUSIONS)
    ratios = (extra.clamp(min=0) + PRIOR_CONFUSIONS * overall) / (confusions + PRIOR_CONFUSIONS)
    ratio = torch.where(rows, ratios[given, rival], overall)
    of_all, of_pair = overall.clamp(0.5, 4) / EVEN_RATIO, ratio.clamp(0.5, 30) / EVEN_RATIO
    return STEEPNESS * of_all.log() + PAIR_STEEPNESS * of_pair.log()


def _calibration(
    cautious: Tensor, bold: Tensor, log_odds: Tensor, checked: Tensor
) -> tuple[float, float, float]:
    """Return the shift's mean and spread, and the power's mean, given the checked rows.

    Only p(class | image, label) is scored, so it does not matter which rows a person chose.
    """
    deviations = torch.linspace(-3, 3, 13)
    grid = torch.cartesian_prod(deviations, deviations)
    values = grid * torch.tensor([SHIFT_SPREAD, POWER_SPREAD])
    scores = -grid.square().sum(dim=1) / 2
    for number, (shift, log_power) in enumerate(values):
        blend = _blend(cautious, bold, (log_odds + shift).sigmoid(), float(log_power.exp()))
        right = blend.gather(1, checked[:, None])
        scores[number] += float((right + SLIPS / blend.shape[1]).log().sum())
    shift, log_power = (weights := scores.softmax(dim=0)) @ values
    spread = (weights @ (values[:, 0] - shift).square()).sqrt()
    return float(shift), float(spread), float(log_power.exp())


def _range(cautious: Tensor, bold: Tensor, log_odds: Tensor, spread: float) -> tuple[float, float]:
    """Bound the mean doubt, for the weight's uncertainty and for chance, with room for misfit."""
    ends = []
    for sign in (-1, 1):
        doubt = cautious.lerp(bold, (log_odds + sign * max(1.0, spread)).sigmoid()).clamp(0, 1)
        margin = 3 * ((doubt * (1 - doubt)).sum() + 1).sqrt() + MISFIT * doubt.sum()
        ends += [float((doubt.sum() + way * margin) / len(doubt)) for way in (-1, 1)]
    return max(0.0, min(ends)), min(1.0, max(ends))


def _blend(cautious: Tensor, bold: Tensor, weight: Tensor, power: float) -> Tensor:
    return functional.normalize(
        cautious.lerp(bold, weight[:, None]).pow_(power), p=1, dim=1, eps=TINY
    )
