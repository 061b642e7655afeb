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

Heads = list[Tensor] | None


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
        doubt = "is not shown to tell these classes apart, so the inferred labels may be guesses"
        if labels.doubtful.any():
            doubt = "predicts the given labels too poorly to overrule them, so they stand"
        warning = f"{encoder_name} {doubt}. Try more labels, or another method.encoder."
        labels = labels.to(self.posterior.device)
        return ranked(self.posterior, self.fitted, labels, None if self.believed else warning)


@dataclass(frozen=True)
class _Candidate:
    """These out-of-fold logits explain the labels best under this label model."""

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
    centre = features.mean(dim=0)
    folds = _Folds(_unit_rows(features, centre), annotators, s, seed)
    if not (votes := folds.votes).any():
        raise ValueError("no image has a label")

    first, heads = folds.predict(votes)
    plain = folds.candidate(first, log_prior(votes))
    trained, sharp = folds.best_em(plain, heads)
    logits, noisy = trained.logits, any(one.doubtful.any() for one in annotators)
    if noisy and s.folds**2 <= len(features) < FEW_IMAGES_A_CLASS * votes.shape[1]:
        trained = folds.candidate(folds.nested_logits(), sharp.bias)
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
    head = _fit_head(folds.features, targets, s, None) * model.scale
    head[-1] += model.bias
    return CrossFit(centre, head, kept, posterior, believed)


class _Folds:
    """The training images, dealt into folds so that no head predicts an image that it has seen."""

    def __init__(
        self, features: Tensor, annotators: Sequence[WeakLabels], s: ProbeSettings, seed: int
    ) -> None:
        self.features, self.annotators, self.settings, self.seed = features, annotators, s, seed
        # Each image's labels are pooled into one distribution, which is all zeros if it has none.
        each = torch.stack([one.uniform() * one.labelled[:, None] for one in annotators])
        self.votes = functional.normalize(each.sum(dim=0), p=1, dim=1).to(features)
        # Each class's labels are dealt out evenly, since there may be only a few.
        order = torch.randperm(len(features), generator=stream(seed, "folds")).to(features.device)
        label = torch.where(self.votes.any(dim=1), self.votes.argmax(dim=1), -1)
        fold = order[label[order].argsort(stable=True)].argsort() % s.folds
        self.held_out = [fold == number for number in range(s.folds)]

    def predict(self, targets: Tensor, heads: Heads = None) -> tuple[Tensor, list[Tensor]]:
        """Predict each fold by a head fitted to the others. The next round starts from these."""
        logits, fitted = torch.zeros_like(targets), []
        for number, held in enumerate(self.held_out):
            used, start = ~held & targets.any(dim=1), heads[number] if heads else None
            fitted.append(_fit_head(self.features[used], targets[used], self.settings, start))
            logits[held] = _logits(self.features[held], fitted[-1])
        return logits, fitted

    def em(self, posterior: Tensor, heads: Heads = None) -> tuple[Tensor, LabelModel]:
        """Return the last round's logits and label model.

        Without the sharpening, a head that has learnt the noise would be a fixed point.
        """
        for _ in range(self.settings.rounds):
            logits, heads = self.predict(posterior, heads)
            model = fit_by_em(logits, self.annotators, self.settings.sharpening)
            posterior = model.posterior(logits, self.annotators)
        return logits, model

    def best_em(self, plain: _Candidate, heads: Heads) -> tuple[_Candidate, LabelModel]:
        """EM is slow to shrink a rare class that wrong labels have swollen.

        So where the `plain` fit finds a class much rarer, EM starts from that too.
        """
        models = fit_by_em(plain.logits, self.annotators, self.settings.sharpening), plain.model
        starts = [model.posterior(plain.logits, self.annotators) for model in models]
        swollen = (log_prior(starts[0]) - log_prior(starts[1])).max().exp() > 2
        ends = [self.em(start, heads) for start in starts[: 2 if swollen else 1]]
        tried = [(self.candidate(logits, sharp.bias), sharp) for logits, sharp in ends]
        return max(tried, key=lambda pair: pair[0].log_likelihood)

    def nested_logits(self) -> Tensor:
        """Return each fold's logits from a whole EM that has not seen that fold.

        In a small set a label reaches its own head through the other images' posteriors, and a
        useless encoder would seem to confirm its own guesses.
        """
        logits = torch.zeros_like(self.votes)
        for held in self.held_out:
            theirs = [one[~held] for one in self.annotators]
            rest = _Folds(self.features[~held], theirs, self.settings, self.seed)
            found, model = rest.em(rest.votes)
            head = _fit_head(rest.features, model.posterior(found, theirs), self.settings, None)
            logits[held] = _logits(self.features[held], head)
        return logits

    def candidate(self, logits: Tensor, bias: Tensor) -> _Candidate:
        model = fit_by_likelihood(logits, self.annotators, bias)
        return _Candidate(logits, model, float(model.log_likelihood(logits, self.annotators)))


def _unit_rows(features: Tensor, centre: Tensor) -> Tensor:
    return functional.normalize(features - centre, dim=1)


def _logits(features: Tensor, head: Tensor) -> Tensor:
    return features @ head[:-1] + head[-1]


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
