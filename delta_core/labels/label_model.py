"""The model of how weak labels arise: p(z | x) = sum over y of p(y | x) T[y, z].

Here p(y | x) = softmax(scale x logits + bias), and each annotator has a flip matrix T of their own.
Both ways of fitting that need no true label and no noise rate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.evidence import TINY, Evidence
from delta_core.labels.weak import WeakLabels

EM_STEPS, EM_STEPS_ON_A_SAMPLE = 15, 5
# A fit by likelihood, and one by EM, look at no more logits than these.
MOST_FITTED, MOST_COUNTED = 2_000_000, 20_000_000
START_DIAGONAL = 0.8
PRIOR_MISTAKES = 3.0  # With fewer, an even fit would blame a lone wrong label on the classifier.
# Below the first skill no label is overruled, and below the second only labels that are worse.
LEAST_SKILL, GOOD_SKILL = 0.5, 0.75


@dataclass(frozen=True)
class LabelModel:
    scale: float
    bias: Tensor
    matrices: Tensor  # The axes are annotator, true class and label.
    correlation: float = 0.0  # The votes on one image err together by this much.

    def predict(self, logits: Tensor) -> Tensor:
        """Return p(y | x), the belief before the label is seen."""
        return (self.scale * logits + self.bias).softmax(dim=1)

    def posterior(self, logits: Tensor, evidence: Evidence, power: float = 1.0) -> Tensor:
        """By Bayes' rule, p(y | x, z) is proportional to p(y | x) p(z | y)."""
        found, matrices = torch.empty_like(logits), self.matrices.to(logits)
        for rows, part in evidence.parts():
            joint = part.log_likelihood(matrices, self.correlation)
            joint += self.scale * logits[rows] + self.bias
            found[rows] = (power * joint).softmax(dim=1)
        return found

    def log_likelihood(self, logits: Tensor, evidence: Evidence) -> Tensor:
        """Return ln p(z | x), summed over the images, and averaged over each one's votes.

        Each vote is scored alone, which stays right when the votes on one image err together.
        """
        total = logits.new_zeros(())
        for rows, part in evidence.parts():
            possible = self.predict(logits[rows]) * part.allowed
            voted = (possible[part.image] * part.of_votes(self.matrices)).sum(dim=1)
            others = possible[part.counts == 0].sum(dim=1)
            total = total + voted.clamp(min=TINY).log() @ (1 / part.counts[part.image]).to(voted)
            total = total + others.clamp(min=TINY).log().sum()
        return total


def fit_by_em(logits: Tensor, evidence: Evidence, scale: float) -> LabelModel:
    """Fit the flip matrices and the class prior, at a fixed scale. The logits hold no prior."""
    rows, classes = evidence.some(MOST_COUNTED), logits.shape[1]
    steps = EM_STEPS if len(rows) == len(logits) else EM_STEPS_ON_A_SAMPLE
    logits, evidence = logits[rows], evidence[rows]
    start = _symmetric(classes, logits.new_full((evidence.annotators, 1, 1), START_DIAGONAL))
    model = LabelModel(scale, logits.new_zeros(classes), start, evidence.correlation(logits))
    for _ in range(steps):
        posterior = model.posterior(logits, evidence)
        model = replace(
            model, bias=log_prior(posterior), matrices=flip_matrices(posterior, evidence)
        )
    return model


def flip_counts(posterior: Tensor, evidence: Evidence) -> Tensor:
    """Return each annotator's expected counts of (true class, noisy label).

    A set's count goes to the true class if it holds that, and is otherwise shared by its members.
    """
    classes = evidence.classes
    counts = posterior.new_zeros(evidence.annotators * classes, classes)
    for rows, part in evidence.parts():
        each = posterior[rows][part.image[part.vote]]
        if len(part.vote) > len(part.image):
            own = functional.one_hot(part.named, classes)
            held = own.new_zeros(len(part.image), classes).index_add(0, part.vote, own)[part.vote]
            each = each * (own + (1 - held) / held.sum(dim=1, keepdim=True))
        counts.index_add_(0, part.annotator[part.vote] * classes + part.named, each)
    return counts.view(-1, classes, classes).transpose(1, 2)


def flip_matrices(posterior: Tensor, evidence: Evidence, prior_images: float = 10) -> Tensor:
    """Take the M step: estimate each annotator's T from the expected counts."""
    counts = flip_counts(posterior, evidence)
    right = (counts.diagonal(dim1=1, dim2=2).sum(dim=1) + 1) / (counts.sum(dim=(1, 2)) + 2)
    # A row of few images leans on the mean rate, as if it had `prior_images` more.
    counts = counts + prior_images * _symmetric(evidence.classes, right[:, None, None])
    # Labels mean nothing unless a class keeps its own more often than it gets any one other.
    counts = torch.minimum(counts, counts.diagonal(dim1=1, dim2=2)[..., None])
    return counts / counts.sum(dim=2, keepdim=True)


def log_prior(posterior: Tensor) -> Tensor:
    return (posterior.sum(dim=0) + 1).log().log_softmax(dim=0)


def class_shares(labels: WeakLabels, steps: int = 100) -> Tensor:
    """Find by EM the prior under which the labels are likeliest. Noisy ones count as right."""
    masks, counts = labels.mask[labels.labelled].unique(dim=0, return_counts=True)
    masks, shares = masks.float(), counts.new_ones(labels.num_classes, dtype=torch.float32)
    for _ in range(steps):
        shares = 1 + shares * (counts / (masks @ shares) @ masks)  # The 1 keeps each above zero.
    return shares / shares.sum()


def fit_by_likelihood(
    logits: Tensor, evidence: Evidence, bias: Tensor, even: bool = False
) -> LabelModel:
    """Fit the scale, bias and matrices together, from `bias`. Weak priors steady a small set.

    With `even`, an annotator who errs is equally likely to name any wrong class.
    """
    correlation = evidence.correlation(logits)
    rows, classes = evidence.some(MOST_FITTED, evidence.labelled), logits.shape[1]
    logits, evidence = logits[rows], evidence[rows]
    log_scale, shift = logits.new_zeros(()), torch.zeros_like(bias)
    # These are the log-odds that a label is right, and how each flip departs from an even spread.
    right = logits.new_full((evidence.annotators, 1, 1), math.log(4))
    departures = logits.new_zeros(evidence.annotators, classes, classes)

    mistakes = PRIOR_MISTAKES if even else 0.5

    def matrices() -> Tensor:
        return (_symmetric(classes, right.sigmoid()).clamp(min=TINY).log() + departures).softmax(2)

    def loss() -> Tensor:
        model = LabelModel(1.0, bias + shift, matrices())
        prior = (4 * functional.logsigmoid(right) + mistakes * functional.logsigmoid(-right)).sum()
        prior = prior - log_scale**2 / 2 - shift.square().sum() / 8 - departures.square().sum() / 4
        fit = model.log_likelihood(log_scale.exp() * logits, evidence)
        return -(fit + prior) / max(1, len(rows))

    fitted = [log_scale, shift, right] + ([] if even else [departures])
    minimise(loss, fitted, steps=50, tolerance=1e-7)
    return LabelModel(float(log_scale.exp()), bias + shift, matrices(), correlation)


def skill(predicted: Tensor) -> float:
    """Return the Brier skill of a calibrated p(y | x): 0 for the prior alone, 1 for certainty."""
    chance = predicted.mean(dim=0).square().sum()
    return float((predicted.square().sum(dim=1).mean() - chance) / (1 - chance).clamp(min=1e-6))


def expected_error(predicted: Tensor) -> float:
    return 1 - float(predicted.amax(dim=1).mean())


def wrong_share(posterior: Tensor, evidence: Evidence) -> float:
    """Estimate the share of noisy labels that are wrong. It is 1 if there are none."""
    return 1 - float(evidence.share_held(posterior).mean()) if len(evidence.image) else 1.0


def sure_skill(predicted: Tensor, labels: WeakLabels) -> float | None:
    """Bound the skill of predictions made without these labels. None means no better than chance.

    Where the two hardly agree, "a sure classifier and random labels" fits as well as the reverse.
    So the skill is taken three standard errors lower, for n kappa^2 labels, with Cohen's kappa.
    """
    named = labels.labelled
    guessed, masks = predicted.argmax(dim=1)[named], labels.mask[named].float()
    guesses = torch.zeros_like(masks).scatter_(1, guessed[:, None], 1.0)
    agreed, chance = (guesses * masks).sum(dim=1).mean(), guesses.mean(dim=0) @ masks.mean(dim=0)
    kappa = float((agreed - chance) / (1 - chance).clamp(min=1e-6))
    # This would be the variance of the agreement, were the labels shuffled among the images.
    shuffled = (guesses.T.cov(correction=0) * masks.T.cov(correction=0)).sum() / len(masks)
    if agreed - chance <= 4 * shuffled.clamp(min=1e-12).sqrt():
        return None
    seen = skill(predicted)
    return seen - 3 * math.sqrt(max(0.1, seen * (1 - seen)) / len(masks)) / kappa


def is_believable(predicted: Tensor, labels: WeakLabels, label_error: float) -> bool:
    """Say whether calibrated predictions, made without these labels, may overrule them."""
    sure = sure_skill(predicted, labels) or 0.0
    return sure >= GOOD_SKILL or (sure >= LEAST_SKILL and expected_error(predicted) < label_error)


def minimise(
    loss: Callable[[], Tensor], tensors: list[Tensor], steps: int, tolerance: float
) -> None:
    """Minimise `loss` by L-BFGS, changing `tensors` in place."""
    optimiser = torch.optim.LBFGS(
        [tensor.requires_grad_() for tensor in tensors],
        max_iter=steps,
        history_size=10,
        tolerance_change=tolerance,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimiser.step(closure)
    for tensor in tensors:
        tensor.requires_grad_(False)


def _symmetric(classes: int, right: Tensor) -> Tensor:
    kept = torch.eye(classes).to(right)
    return right * kept + (1 - right) * (1 - kept) / (classes - 1)
