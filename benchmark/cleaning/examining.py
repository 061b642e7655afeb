"""From features and labels to findings: group the copies, judge the labels, then find the flaws."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from benchmark.cleaning import findings as found
from benchmark.cleaning.beliefs import Beliefs, believe
from benchmark.cleaning.findings import CHECK, EXCLUDE, KEEP, Findings, Verdicts
from benchmark.cleaning.given import Given
from benchmark.cleaning.strays import find_strays
from delta_core import WeakLabels
from delta_core.data.copies import are_copies, as_pairs, first_alike, with_copies
from delta_core.data.looks import Looks
from delta_core.data.neighbours import Floats, Indices, nearest
from delta_core.labels.crossfit import ProbeSettings, as_given
from delta_core.labels.evidence import Evidence
from delta_core.labels.heads import unit_rows
from delta_core.labels.relabelling import ranked

NEIGHBOURS = 10
COPY_CANDIDATES = 3  # So many of an image's neighbours are compared with it pixel by pixel.
# Distances are measured as a share of the distance to the tenth neighbour. Below the first share
# two images show one subject, and below the second their pixels are compared.
SAME_SUBJECT, MAY_BE_COPIES = 0.1, 0.7
LEAST_CONFIRMED = 3  # With fewer confirmed labels, the classifier does not know a class.
LEAST_CAUTION = 1.5  # A change's risk is at least this many times its chance of being wrong.
CONFUSED_SHARE = (
    0.05  # That factor rises steeply once the classifier confuses this share of images.
)
CLASS_RISK = 2.0  # The new class's own share of confusions is added, times this.
CHECKS = 100  # This many checked labels halve that addition, since they calibrate the confidence.
SURE_MISTAKES = 0.15  # This share of the classifier's mistakes is sure enough to change a label.
JUST_OVER_HALF = 0.51


@torch.no_grad()
def examine(
    features: Tensor,
    given: Given,
    looks: Looks | None,
    settings: ProbeSettings,
    seed: int,
    source: str,
) -> Findings:
    """`features` are N x D, on the device that fits the probe. A warning names their `source`."""
    device, labels, checked = features.device, given.labels, given.checked
    features = unit_rows(features, features.mean(dim=0)).cpu()
    neighbours, cosines = nearest(features.numpy(), NEIGHBOURS)
    identical, copies, subjects = _alike(features, looks, neighbours, cosines)
    groups = torch.from_numpy(given.facts.groups(subjects))

    first = replace(given.as_first_given(), groups=groups).to(device)
    calibrating = torch.from_numpy(~given.facts.in_bulk).to(device)
    beliefs = believe(features.to(device), first, checked.to(device), calibrating, settings, seed)
    fitted = _one_answer(beliefs.posterior, given, torch.from_numpy(identical))
    confirmed = labels.labelled & labels.mask.gather(1, beliefs.seen[:, None])[:, 0]
    is_rare = _rare_classes(beliefs.seen, confirmed, groups, labels.num_classes)
    of_rare_class = labels.doubtful & (labels.mask & is_rare).any(dim=1)
    strays = find_strays(
        features, beliefs.seen, confirmed, labels.labelled, groups, torch.from_numpy(neighbours)
    )
    is_judged = ~of_rare_class & (checked < 0) & beliefs.may_overrule
    flaws = {name: torch.from_numpy(x) for name, x in (looks.flaws() if looks else {}).items()}
    is_empty = flaws.pop("empty", torch.zeros_like(is_judged)) & (checked < 0)
    has_no_class = is_empty | (strays.sure & is_judged)

    doubt = (fitted * ~labels.mask).sum(dim=1) * (beliefs.skill is not None)
    posterior = _standing(fitted, labels, ~is_judged | has_no_class, has_no_class)
    risk = _risk(
        posterior, beliefs.confusions, labels, int((~given.facts.in_bulk[checked >= 0]).sum())
    )
    risk += ~is_judged | is_rare[posterior.argmax(dim=1)]
    verdicts, is_copy = Verdicts(len(labels)), np.bincount(copies)[copies] > 1
    verdicts.give(is_copy, KEEP, found.COPY)
    verdicts.on_labels(
        labels, posterior, risk, doubt * (is_judged | (doubt > 0.5)) * ~of_rare_class
    )
    # Filling a held-out blank would score models against our guesses.
    verdicts.give(~labels.labelled.numpy() & (given.facts.split != "train"), KEEP, found.FILLED)
    verdicts.give(of_rare_class & (doubt > 0.5), CHECK, found.RARE)
    verdicts.give(strays.likely & is_judged, CHECK, found.STRAY)
    verdicts.give(has_no_class, EXCLUDE, found.STRAY)
    for name, rows in flaws.items():
        verdicts.give(rows, CHECK, name)
    verdicts.give(is_empty, EXCLUDE, "empty")
    verdicts.give(given.facts.verified, KEEP, found.VERIFIED)
    # A verified label says nothing about a leak, but a decision on the page does.
    is_undecided = np.array([label is None for label in given.facts.earlier])
    verdicts.give(_leaks(copies, given.facts.split) & is_undecided, EXCLUDE, found.LEAK)

    relabelled = ranked(posterior, fitted, labels, _warning(beliefs, labels, source))
    # The posterior presumes that an image is of some class.
    confidence = posterior.amax(dim=1) / (1 + (strays.likely & is_judged)) * ~has_no_class
    return Findings(
        given,
        replace(relabelled, confidence=confidence),
        verdicts,
        groups.numpy(),
        copies,
        typicality=-strays.score - 100 * ~confirmed,
        at_stake=beliefs.at_stake,
        confusions=beliefs.confusions,
        wrong_range=beliefs.wrong_range,
        rare_classes=(is_rare & labels.mask[labels.doubtful].any(dim=0)).nonzero()[:, 0].tolist(),
    )


def _alike(
    features: Tensor, looks: Looks | None, neighbours: Indices, cosines: Floats
) -> tuple[Indices, Indices, Indices]:
    """Give each image the first row that is identical, that is a copy, and that is very alike."""
    distances = 1 - cosines
    reach = distances[:, -1] if len(distances) > NEIGHBOURS else np.zeros(len(distances))
    # Among many copies even the tenth neighbour is close, so the usual distance counts too.
    shares = distances / np.maximum(reach[:, None], max(1e-6, np.median(reach) / 2))
    close = as_pairs(neighbours, shares < SAME_SUBJECT)
    if looks is None:
        keys = [x.view(torch.int32).long() @ _multipliers(x.shape[1]) for x in features.split(9999)]
        identical = first_alike(torch.cat(keys).numpy())
        return identical, *(with_copies(identical, close),) * 2
    pairs = as_pairs(
        neighbours, (shares < MAY_BE_COPIES) & (np.arange(NEIGHBOURS) < COPY_CANDIDATES)
    )
    pairs = pairs[np.not_equal(*looks.copies[pairs.T])]
    copies = with_copies(looks.copies, pairs[are_copies(looks.thumbnails, looks.sizes, pairs)])
    return first_alike(looks.digests), copies, with_copies(copies, close)


def _multipliers(width: int) -> Tensor:
    """A row's bits times these are its hash."""
    return torch.from_numpy(np.random.RandomState(0).randint(2**62, size=width, dtype=np.int64) | 1)


def _one_answer(posterior: Tensor, given: Given, identical: Tensor) -> Tensor:
    """Hold a verified image to its label. Identical images then share their mean, or that label."""
    verified = torch.from_numpy(given.facts.verified)
    held = (posterior[verified] + 1e-12) * given.labels.mask[verified]
    posterior[verified] = functional.normalize(held, p=1, dim=1)
    rows = (identical.bincount()[identical] > 1).nonzero()[:, 0]
    is_sure = verified[rows] | (given.labels.trusted & (given.labels.mask.sum(dim=1) == 1))[rows]
    weights = (1 + 1e6 * is_sure) * (given.labels.labelled[rows] + 1e-3)
    member = identical[rows].unique(return_inverse=True)[1]
    sums = torch.zeros_like(posterior[rows]).index_add(
        0, member, posterior[rows] * weights[:, None]
    )
    posterior[rows[~is_sure]] = functional.normalize(sums, p=1, dim=1)[member[~is_sure]]
    return posterior


def _rare_classes(seen: Tensor, confirmed: Tensor, groups: Tensor, classes: int) -> Tensor:
    each = (groups[confirmed] * classes + seen[confirmed]).unique() % classes
    return each.bincount(minlength=classes) < LEAST_CONFIRMED


def _standing(fitted: Tensor, labels: WeakLabels, rows: Tensor, is_unknown: Tensor) -> Tensor:
    """Let the labels of these rows stand. Where the classifier disagrees, it is a toss-up."""
    kept = as_given(fitted[rows], Evidence.of(labels[rows]))
    chosen = ((kept + 1e-12) * labels.mask[rows]).argmax(dim=1)
    kept = torch.zeros_like(kept).scatter_(1, chosen[:, None], 1.0)
    disagrees = (chosen != fitted[rows].argmax(dim=1)) | is_unknown[rows]
    posterior = fitted.clone()
    posterior[rows] = fitted[rows].lerp(kept, JUST_OVER_HALF * disagrees[:, None])
    return posterior


def _risk(posterior: Tensor, confusions: Tensor, labels: WeakLabels, checks: int) -> Tensor:
    """Score how unsafe each change is. A classifier is sure and wrong more often than it says."""
    (confidence, inferred), total = posterior.max(dim=1), float(confusions.sum())
    caution = max(LEAST_CAUTION, 1 + (total / len(posterior) / CONFUSED_SHARE) ** 3)
    of_class = confusions.sum(dim=1) / (posterior.sum(dim=0) + 1)
    risk = (1 - confidence) * caution + CLASS_RISK * of_class[inferred] / (1 + checks / CHECKS)
    # Where hardly any label is wrong, the few changes are mostly the classifier's own mistakes.
    changes = labels.doubtful & ~labels.mask.gather(1, inferred[:, None])[:, 0]
    own_mistakes = SURE_MISTAKES * total * float(labels.doubtful.float().mean())
    return risk + changes * own_mistakes / max(1, int(changes.sum()))


def _leaks(copies: Indices, split: NDArray[np.object_]) -> NDArray[np.bool_]:
    """A training image leaks if it has a copy in another split, and so does a val one in test."""
    in_test, held_out = copies[split == "test"], copies[split != "train"]
    return np.where(split == "train", np.isin(copies, held_out), np.isin(copies, in_test)) & (
        split != "test"
    )


def _warning(beliefs: Beliefs, labels: WeakLabels, source: str) -> str | None:
    doubt = "is not shown to tell these classes apart, so the inferred labels may be guesses"
    if labels.doubtful.any():
        doubt = "predicts the given labels too poorly to overrule them, so they stand"
    advice = "Try more labels, or another method.encoder."
    return None if beliefs.may_overrule else f"{source} {doubt}. {advice}"
