"""The probe: the posterior over the true class from fixed features, by cross-fitted EM.

It is ours, not the paper's. docs/method.md explains it, and docs/tuning.md says on which images its
constants were chosen. `method=probe` calls `cross_fit`, and label cleaning reads the `Rounds`.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.evidence import Evidence
from delta_core.labels.heads import fit_head, logits_of, unit_rows
from delta_core.labels.label_model import (
    MOST_FITTED,
    LabelModel,
    expected_error,
    fit_by_em,
    fit_by_likelihood,
    is_believable,
    log_prior,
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
# These limit the images times classes that are fitted in nested folds, and that one head sees.
MOST_NESTED, MOST_FOR_A_HEAD = 1_000_000, 20_000_000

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
        return logits_of(unit_rows(features, self.centre), self.head)

    def relabelled(self, labels: WeakLabels, encoder_name: str) -> Relabelled:
        """Rank the training labels. If the classifier is not believed, a warning says why."""
        doubt = "is not shown to tell these classes apart, so the inferred labels may be guesses"
        if labels.doubtful.any():
            doubt = "predicts the given labels too poorly to overrule them, so they stand"
        warning = f"{encoder_name} {doubt}. Try more labels, or another method.encoder."
        labels = labels.to(self.posterior.device)
        if self.believed:
            return ranked(self.posterior, self.fitted, labels)
        # Among tied votes it may prefer another class than the one that was drawn as the label.
        kept = functional.normalize((self.posterior + 1e-12) * labels.mask, p=1, dim=1)
        return ranked(kept, self.fitted, labels, warning)


@dataclass(frozen=True)
class Candidate:
    """These out-of-fold logits explain the labels best under this label model."""

    logits: Tensor
    model: LabelModel
    log_likelihood: float

    def predict(self) -> Tensor:
        return self.model.predict(self.logits)


@dataclass(frozen=True)
class Rounds:
    """The EM has ended with these out-of-fold `logits`, and with the label model `sharp`.

    `plain` is the fit to the labels as given. `trained` is the EM's, and in a small set it has
    logits of its own, which are less accurate but know nothing of their own images' labels.
    """

    logits: Tensor
    sharp: LabelModel
    plain: Candidate
    trained: Candidate

    @property
    def best(self) -> Candidate:
        return max(self.plain, self.trained, key=lambda candidate: candidate.log_likelihood)

    def sharp_share(self) -> float:
        """The sharpened posterior is calibrated when it is raised to this power."""
        return min(1.0, max(LEAST_SHARP_SHARE, self.trained.model.scale / self.sharp.scale))


@torch.no_grad()
def cross_fit(
    features: Tensor, labels: WeakLabels, settings: ProbeSettings | None = None, seed: int = 0
) -> CrossFit:
    """Fit the probe to an N x D tensor of features. It needs no true label and no noise rate."""
    s, labels = settings or ProbeSettings(), labels.to(features.device)
    if features.ndim != 2 or len(labels) != len(features):
        raise ValueError("there must be one row of features, and one label, for each image")
    centre, evidence = features.mean(dim=0), Evidence.of(labels)
    folds = Folds(unit_rows(features, centre), evidence, labels.groups, s, seed)
    rounds, noisy = folds.rounds(), bool(len(evidence.image))
    logits, sharp, trained, best = rounds.logits, rounds.sharp, rounds.trained, rounds.best

    model, posterior = best.model, best.model.posterior(best.logits, evidence)
    label_error = wrong_share(posterior, evidence)
    believed = is_believable(best.predict(), labels, label_error)
    if not noisy and best is trained:
        model = fit_to_trusted(rounds, evidence)
        posterior = model.posterior(logits, evidence)
    elif noisy and _decides(sharp.predict(logits), trained, labels, label_error):
        # The sharpened posterior chooses the class. Tempering it leaves that, and calibrates it.
        believed, share = True, rounds.sharp_share()
        model = replace(sharp, scale=share * sharp.scale, bias=share * sharp.bias)
        posterior = sharp.posterior(logits, evidence, share)

    kept = posterior if believed else as_given(posterior, evidence)
    targets = kept if believed and (best is trained or noisy) else evidence.targets()
    head = folds.head(targets) * model.scale
    head[-1] += model.bias
    return CrossFit(centre, head, kept, posterior, believed)


def fit_to_trusted(rounds: Rounds, evidence: Evidence) -> LabelModel:
    """Lower the fitted scale, or a few labels that are all predicted would make it certain."""
    scale, least = rounds.trained.model.scale, LEAST_SHARP_SHARE * rounds.sharp.scale
    doubted = max(0.0, scale - least) / (1 + int(evidence.labelled.sum()) / LABELS_FOR_A_SCALE)
    return fit_by_em(rounds.logits, evidence, scale - doubted)


class Folds:
    """The training images, dealt into folds so that no head predicts a group that it has seen."""

    def __init__(
        self,
        features: Tensor,
        evidence: Evidence,
        groups: Tensor | None,
        s: ProbeSettings,
        seed: int,
    ) -> None:
        if len(features) < s.folds:
            raise ValueError(f"{s.folds} folds need at least {s.folds} images")
        self.features, self.evidence, self.settings, self.seed = features, evidence, s, seed
        rows = torch.arange(len(features), device=features.device)
        self.groups = rows if groups is None else groups.unique(return_inverse=True)[1]
        # A group goes where its first image does.
        first = rows.new_zeros(int(self.groups.max()) + 1)
        first.scatter_reduce_(0, self.groups, rows, "amin", include_self=False)
        # Each class's labels are dealt out evenly, since there may be only a few.
        order = torch.randperm(len(first), generator=stream(seed, "folds")).to(features.device)
        label = torch.where(evidence.labelled, evidence.targets().argmax(dim=1), -1)[first]
        fold = order[label[order].argsort(stable=True)].argsort() % s.folds
        self.held_out = [fold[self.groups] == number for number in range(s.folds)]

    def rounds(self) -> Rounds:
        evidence, s = self.evidence, self.settings
        if not evidence.labelled.any():
            raise ValueError("no image has a label")
        first, heads = self.predict(evidence.targets())
        plain = self.candidate(first, log_prior(evidence.targets()))
        trained, sharp = self.best_em(plain, heads)
        logits, subjects = trained.logits, int(self.groups.max()) + 1
        is_small = s.folds**2 <= subjects < FEW_IMAGES_A_CLASS * evidence.classes
        if len(evidence.image) and is_small and subjects * evidence.classes <= MOST_NESTED:
            trained = self.candidate(self.nested_logits(), sharp.bias)
        return Rounds(logits, sharp, plain, trained)

    def head(
        self, targets: Tensor, among: Tensor | None = None, start: Tensor | None = None
    ) -> Tensor:
        """Fit a head to these rows. In a large set, each class keeps a random share of its rows."""
        used = targets.any(dim=1)
        rows = (used if among is None else used & among).nonzero()[:, 0]
        if len(rows) * (classes := targets.shape[1]) > MOST_FOR_A_HEAD:
            label = targets.argmax(dim=1)[rows]
            drawn = torch.rand(len(rows), generator=stream(self.seed, "head", len(rows)))
            keys = drawn.to(rows.device) * label.bincount()[label]  # A rare class keeps them all.
            rows = rows[keys.argsort()[: MOST_FOR_A_HEAD // classes]]
        return fit_head(self.features[rows], targets[rows], self.settings.weight_decay, start)

    def predict(self, targets: Tensor, heads: Heads = None) -> tuple[Tensor, list[Tensor]]:
        """Predict each fold by a head fitted to the others. The next round starts from these."""
        logits, fitted = torch.zeros_like(targets), []
        for number, held in enumerate(self.held_out):
            fitted.append(self.head(targets, ~held, heads[number] if heads else None))
            logits[held] = logits_of(self.features[held], fitted[-1])
        return logits, fitted

    def em(self, posterior: Tensor, heads: Heads = None) -> tuple[Tensor, LabelModel]:
        """Return the last round's logits and label model.

        Without the sharpening, a head that has learnt the noise would be a fixed point.
        """
        for _ in range(self.settings.rounds):
            logits, heads = self.predict(posterior, heads)
            model = fit_by_em(logits, self.evidence, self.settings.sharpening)
            posterior = model.posterior(logits, self.evidence)
        return logits, model

    def best_em(self, plain: Candidate, heads: Heads) -> tuple[Candidate, LabelModel]:
        """EM is slow to shrink a rare class that wrong labels have swollen.

        So where the `plain` fit finds a class much rarer, EM starts from that too.
        """
        models = fit_by_em(plain.logits, self.evidence, self.settings.sharpening), plain.model
        priors = [log_prior(model.posterior(plain.logits, self.evidence)) for model in models]
        swollen, tried = (priors[0] - priors[1]).max().exp() > 2, []
        swollen &= self.evidence.size <= MOST_FITTED  # A fit to a sample misjudges rare classes.
        for model in models[: 2 if swollen else 1]:
            logits, sharp = self.em(model.posterior(plain.logits, self.evidence), heads)
            tried.append((self.candidate(logits, sharp.bias), sharp))
        return max(tried, key=lambda pair: pair[0].log_likelihood)

    def nested_logits(self) -> Tensor:
        """Return each fold's logits from a whole EM that has not seen that fold.

        In a small set a label reaches its own head through the other images' posteriors, and a
        useless encoder would seem to confirm its own guesses.
        """
        logits = self.features.new_zeros(self.evidence.allowed.shape)
        for held in self.held_out:
            theirs = self.evidence[~held]
            rest = Folds(self.features[~held], theirs, self.groups[~held], self.settings, self.seed)
            found, model = rest.em(theirs.targets())
            logits[held] = logits_of(self.features[held], rest.head(model.posterior(found, theirs)))
        return logits

    def candidate(self, logits: Tensor, bias: Tensor) -> Candidate:
        model = fit_by_likelihood(logits, self.evidence, bias)
        return Candidate(logits, model, float(model.log_likelihood(logits, self.evidence)))


def _decides(sharpened: Tensor, trained: Candidate, labels: WeakLabels, label_error: float) -> bool:
    """Say whether the classes lie so far apart that the sharpened posterior should decide.

    People err most on hard images, and the likelihood takes that for the head's own doubt.
    """
    apart = skill(sharpened) >= SHARP_SKILL and expected_error(sharpened) < label_error
    return apart and is_believable(trained.predict(), labels, 1.0)


def as_given(posterior: Tensor, evidence: Evidence) -> Tensor:
    """The head only chooses among the classes that an image's labels name most often."""
    named = torch.zeros_like(posterior).masked_fill(~evidence.allowed, -torch.inf)
    at = evidence.image[evidence.vote], evidence.named
    named.index_put_(at, named.new_ones(()), accumulate=True)
    return functional.normalize((posterior + 1e-9) * (named == named.amax(1, True)), p=1, dim=1)
