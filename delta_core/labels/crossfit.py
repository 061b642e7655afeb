"""The probe: the posterior over the true class from fixed features, by cross-fitted EM.

It is ours, not the paper's. docs/method.md explains it, and docs/tuning.md says on which images its
constants were chosen. Label cleaning and `method=probe` both call `cross_fit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.label_model import (
    LabelModel,
    expected_error,
    fit_by_em,
    fit_by_likelihood,
    is_believable,
    log_prior,
    minimise,
    skill,
    wrong_share,
)
from delta_core.labels.relabelling import Relabelled, ranked
from delta_core.labels.weak import WeakLabels
from delta_core.support.checks import CheckedSettings
from delta_core.support.seeding import stream

SHARP_SKILL = 0.9  # The sharpened predictions decide once they have this Brier skill.
LEAST_SHARP_SHARE = 0.6  # The confidence of such a decision keeps this share of the sharpening.
LABELS_FOR_A_SCALE = 500  # With fewer labels, a large fitted scale counts for less than half.
FEW_IMAGES_A_CLASS = 200


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(CheckedSettings):
    side: int = 168  # The encoder sees each image at this many pixels.
    folds: int = 4
    rounds: int = 6
    sharpening: float = 2.5  # The E step raises the head's probabilities to this power.
    weight_decay: float = 1e-3  # It is divided by the number of classes.

    def __post_init__(self) -> None:
        self.require_between(1, 1024, "side")
        self.require_between(2, 100, "folds")
        self.require_positive("rounds", "sharpening", "weight_decay")

    def require_labels(self, labels: WeakLabels) -> None:
        """Callers check this before they encode any image, since that may take minutes."""
        if (count := int(labels.labelled.sum())) < self.folds:
            raise ValueError(f"{self.folds} folds need as many labelled images, not {count}")


@dataclass(frozen=True)
class CrossFit:
    """A linear classifier, and the N x C posterior given each training image and its labels.

    Unless the classifier is `believed`, the `posterior` overrules no label. `fitted` is what it
    would have been otherwise.
    """

    centre: Tensor
    head: Tensor
    posterior: Tensor
    fitted: Tensor
    believed: bool

    def logits(self, features: Tensor) -> Tensor:
        return _logits(_unit_rows(features, self.centre), self.head)

    def relabelled(self, labels: WeakLabels, encoder_name: str) -> Relabelled:
        """Rank the training labels. If the classifier is not believed, a warning says why."""
        if labels.doubtful.any():
            doubt = "predicts the given labels too poorly to overrule them, so they stand"
        else:
            doubt = (
                "is not shown to tell these classes apart, so the inferred labels may be guesses"
            )
        warning = f"{encoder_name} {doubt}. Try more labels, or another method.encoder."
        labels = labels.to(self.posterior.device)
        return ranked(self.posterior, self.fitted, labels, None if self.believed else warning)


@dataclass(frozen=True)
class _Candidate:
    """It pairs out-of-fold logits with the label model under which they explain the labels best."""

    logits: Tensor
    model: LabelModel
    log_likelihood: float


@torch.no_grad()
def cross_fit(
    features: Tensor, labels: WeakLabels, settings: ProbeSettings | None = None, seed: int = 0
) -> CrossFit:
    """Fit the probe to an N x D tensor of features. It needs no true label and no noise rate."""
    s, annotators = settings or ProbeSettings(), labels.to(features.device).by_annotator()
    if features.ndim != 2 or len(labels) != len(features):
        raise ValueError("there must be one row of features, and one label, for each image")
    if len(features) < s.folds:
        raise ValueError(f"{s.folds} folds need at least {s.folds} images")
    if not (votes := _votes(annotators).to(features)).any():
        raise ValueError("no image has a label")

    centre = features.mean(dim=0)
    features, fold = _unit_rows(features, centre), _folds(votes, s.folds, seed)
    first, heads = _out_of_fold(features, votes, fold, s, None)
    plain = _candidate(first, annotators, log_prior(votes))
    trained, sharp = _best_em(features, annotators, plain, fold, s, heads)
    logits, noisy = trained.logits, any(one.doubtful.any() for one in annotators)
    if noisy and s.folds**2 <= len(features) < FEW_IMAGES_A_CLASS * votes.shape[1]:
        trained = _candidate(_nested(features, annotators, fold, s, seed), annotators, sharp.bias)
    best = max(plain, trained, key=lambda candidate: candidate.log_likelihood)

    model, labelled = best.model, int(votes.any(dim=1).sum())
    posterior = model.posterior(best.logits, annotators)
    label_error = wrong_share(posterior, annotators)
    believed = is_believable(model.predict(best.logits), annotators, label_error)
    least_scale = LEAST_SHARP_SHARE * s.sharpening
    if not noisy and best is trained:
        # A few labels that are all predicted would make it certain of every image.
        doubted = max(0.0, model.scale - least_scale) / (1 + labelled / LABELS_FOR_A_SCALE)
        model = fit_by_em(logits, annotators, model.scale - doubted)
        posterior = model.posterior(logits, annotators)
    elif noisy and _decides(sharp.predict(logits), trained, annotators, label_error):
        believed = True
        # The sharpened posterior chooses the class. Tempering it leaves that, and calibrates it.
        share = min(1.0, max(least_scale, trained.model.scale) / s.sharpening)
        model = replace(sharp, scale=share * sharp.scale, bias=share * sharp.bias)
        posterior = functional.normalize(sharp.posterior(logits, annotators) ** share, p=1, dim=1)

    kept = posterior if believed else _as_given(posterior, annotators)
    targets = kept if believed and (best is trained or noisy) else votes
    head = _fit_head(features, targets, s, None) * model.scale
    head[-1] += model.bias
    return CrossFit(centre, head, kept, posterior, believed)


def _unit_rows(features: Tensor, centre: Tensor) -> Tensor:
    return functional.normalize(features - centre, dim=1)


def _logits(features: Tensor, head: Tensor) -> Tensor:
    return features @ head[:-1] + head[-1]


def _best_em(
    features: Tensor,
    annotators: Sequence[WeakLabels],
    plain: _Candidate,
    fold: Tensor,
    s: ProbeSettings,
    heads: list[Tensor],
) -> tuple[_Candidate, LabelModel]:
    """Run EM, and return its last logits and its sharpened label model.

    EM is slow to shrink a rare class that wrong labels have swollen. So where the `plain` fit finds
    a class much rarer, EM starts from that too.
    """
    models = fit_by_em(plain.logits, annotators, s.sharpening), plain.model
    starts = [model.posterior(plain.logits, annotators) for model in models]
    swollen = (log_prior(starts[0]) - log_prior(starts[1])).max().exp() > 2
    ends = [_rounds(features, annotators, x, fold, s, heads) for x in starts[: 2 if swollen else 1]]
    tried = [(_candidate(logits, annotators, sharp.bias), sharp) for logits, sharp in ends]
    return max(tried, key=lambda pair: pair[0].log_likelihood)


def _rounds(
    features: Tensor,
    annotators: Sequence[WeakLabels],
    posterior: Tensor,
    fold: Tensor,
    s: ProbeSettings,
    heads: list[Tensor] | None,
) -> tuple[Tensor, LabelModel]:
    """Without the sharpening, a head that has learnt the noise would be a fixed point."""
    for _ in range(s.rounds):
        logits, heads = _out_of_fold(features, posterior, fold, s, heads)
        model = fit_by_em(logits, annotators, s.sharpening)
        posterior = model.posterior(logits, annotators)
    return logits, model


def _nested(
    features: Tensor, annotators: Sequence[WeakLabels], fold: Tensor, s: ProbeSettings, seed: int
) -> Tensor:
    """Return each fold's logits from a whole EM that has not seen that fold.

    In a small set a label reaches its own head through the other images' posteriors, and a useless
    encoder would seem to confirm its own guesses.
    """
    logits = features.new_zeros(len(features), annotators[0].num_classes)
    for held in (fold == number for number in range(s.folds)):
        rest, theirs = features[~held], [one[~held] for one in annotators]
        inner = _folds(votes := _votes(theirs).to(features), s.folds, seed)
        found, model = _rounds(rest, theirs, votes, inner, s, None)
        head = _fit_head(rest, model.posterior(found, theirs), s, None)
        logits[held] = _logits(features[held], head)
    return logits


def _out_of_fold(
    features: Tensor, targets: Tensor, fold: Tensor, s: ProbeSettings, heads: list[Tensor] | None
) -> tuple[Tensor, list[Tensor]]:
    """Predict each fold by a head fitted to the others. The next round starts from these heads."""
    logits, fitted = torch.zeros_like(targets), []
    for number in range(s.folds):
        held, start = fold == number, heads[number] if heads else None
        used = ~held & targets.any(dim=1)
        fitted.append(_fit_head(features[used], targets[used], s, start))
        logits[held] = _logits(features[held], fitted[-1])
    return logits, fitted


def _fit_head(features: Tensor, targets: Tensor, s: ProbeSettings, start: Tensor | None) -> Tensor:
    """Fit a logistic regression. Every class weighs the same, so the logits hold no class prior."""
    classes = targets.shape[1]
    decay, inputs = s.weight_decay / classes, functional.pad(features, (0, 1), value=1.0)
    targets = targets / (targets.sum(dim=0) + 1)
    targets /= targets.sum().clamp(min=1e-6)
    # In the basis of a rough Hessian, L-BFGS needs about a quarter of the steps.
    hessian = (inputs * targets.sum(dim=1, keepdim=True)).T @ inputs / classes
    hessian.diagonal().add_(2 * decay)
    root = torch.linalg.cholesky(hessian.cpu().double()).to(inputs).T
    weights = inputs.new_zeros(len(root), classes) if start is None else (root @ start).contiguous()

    def head() -> Tensor:
        return torch.linalg.solve_triangular(root, weights, upper=True)

    def loss() -> Tensor:
        now = head()
        return decay * now[:-1].square().sum() - (targets * (inputs @ now).log_softmax(1)).sum()

    minimise(loss, [weights], steps=20, tolerance=1e-5)
    return head()


def _votes(annotators: Sequence[WeakLabels]) -> Tensor:
    """Pool each image's labels into one distribution, which is all zeros if it has none."""
    total = torch.stack([one.uniform() * one.labelled[:, None] for one in annotators]).sum(dim=0)
    return functional.normalize(total, p=1, dim=1)


def _folds(votes: Tensor, count: int, seed: int) -> Tensor:
    """Draw the folds. Each class's labels are dealt out evenly, since there may be only a few."""
    order = torch.randperm(len(votes), generator=stream(seed, "folds")).to(votes.device)
    label = torch.where(votes.any(dim=1), votes.argmax(dim=1), -1)
    return order[label[order].argsort(stable=True)].argsort() % count


def _candidate(logits: Tensor, annotators: Sequence[WeakLabels], bias: Tensor) -> _Candidate:
    model = fit_by_likelihood(logits, annotators, bias)
    return _Candidate(logits, model, float(model.log_likelihood(logits, annotators)))


def _decides(
    sharpened: Tensor, trained: _Candidate, annotators: Sequence[WeakLabels], label_error: float
) -> bool:
    """Say whether the classes lie so far apart that the sharpened posterior should decide.

    People err most on hard images, and the likelihood takes that for the head's own doubt.
    """
    apart = skill(sharpened) >= SHARP_SKILL and expected_error(sharpened) < label_error
    return apart and is_believable(trained.model.predict(trained.logits), annotators, 1.0)


def _as_given(posterior: Tensor, annotators: Sequence[WeakLabels]) -> Tensor:
    """The head only chooses among the classes that an image's labels name most often."""
    allowed = torch.stack([one.mask | one.doubtful[:, None] for one in annotators]).all(dim=0)
    named = torch.stack([one.mask for one in annotators]).sum(dim=0).masked_fill(~allowed, -1)
    return functional.normalize((posterior + 1e-9) * (named == named.amax(1, True)), p=1, dim=1)
