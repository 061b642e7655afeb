"""The model of how weak labels arise: p(z | x) = sum over y of p(y | x) T[y, z].

Here p(y | x) = softmax(scale x logits + bias), and each annotator has a flip matrix T of their own.
Both ways of fitting that need no true label and no noise rate.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from delta_core.labels.weak import WeakLabels

EM_STEPS = 15
MOST_FITTED = 2_000_000  # `fit_by_likelihood` looks at no more logits than this.
START_DIAGONAL = 0.8
TINY = 1e-30
# Below the first skill no label is overruled, and below the second only labels that are worse.
LEAST_SKILL, GOOD_SKILL = 0.5, 0.75


@dataclass(frozen=True)
class LabelModel:
    scale: float
    bias: Tensor
    matrices: Tensor  # The axes are annotator, true class and label.

    def predict(self, logits: Tensor) -> Tensor:
        """Return p(y | x), the belief before the label is seen."""
        return (self.scale * logits + self.bias).softmax(dim=1)

    def posterior(self, logits: Tensor, annotators: Sequence[WeakLabels]) -> Tensor:
        """By Bayes' rule, p(y | x, z) is proportional to p(y | x) p(z | y)."""
        joint = (self.predict(logits) + TINY) * likelihood(self.matrices, annotators)[0]
        return joint / joint.sum(dim=1, keepdim=True)

    def log_likelihood(self, logits: Tensor, annotators: Sequence[WeakLabels]) -> Tensor:
        """Return ln p(z | x), summed over the images."""
        product, log_factor = likelihood(self.matrices, annotators)
        joint = self.predict(logits) * product
        return joint.sum(dim=1).clamp(min=TINY).log().sum() + log_factor


def likelihood(matrices: Tensor, annotators: Sequence[WeakLabels]) -> tuple[Tensor, Tensor]:
    """Return the N x C p(an image's labels | each class), which for a set or a blank is the mask.

    A product of many votes would underflow, so with several annotators each row is divided by its
    largest entry. The second result is the sum of those divisors' logarithms.
    """
    product, log_factor = matrices.new_ones(()), matrices.new_zeros(())
    for matrix, labels in zip(matrices, annotators, strict=True):
        mask = labels.mask.to(matrix)
        product = product * torch.where(labels.doubtful[:, None], mask @ matrix.T, mask)
        if len(annotators) > 1:
            largest = product.detach().amax(dim=1, keepdim=True).clamp(min=TINY)
            product, log_factor = product / largest, log_factor + largest.log().sum()
    return product, log_factor


def fit_by_em(logits: Tensor, annotators: Sequence[WeakLabels], scale: float) -> LabelModel:
    """Fit the flip matrices and the class prior, at a fixed scale. The logits hold no prior."""
    classes = logits.shape[1]
    start = _symmetric(classes, logits.new_tensor(START_DIAGONAL)).expand(len(annotators), -1, -1)
    model = LabelModel(scale, logits.new_zeros(classes), start)
    for _ in range(EM_STEPS):
        posterior = model.posterior(logits, annotators)
        matrices = torch.stack([flip_matrix(posterior, labels) for labels in annotators])
        model = LabelModel(scale, log_prior(posterior), matrices)
    return model


def flip_matrix(posterior: Tensor, labels: WeakLabels, prior_images: float = 10) -> Tensor:
    """Take the M step: estimate T from the expected counts of (true class, noisy label)."""
    counts = posterior.T @ (labels.mask & labels.doubtful[:, None]).to(posterior)
    # A row of few images leans on the mean rate, as if it had `prior_images` more.
    counts += prior_images * _symmetric(len(counts), (counts.trace() + 1) / (counts.sum() + 2))
    # Labels mean nothing unless a class keeps its own more often than it gets any one other.
    counts = torch.minimum(counts, counts.diagonal()[:, None])
    return counts / counts.sum(dim=1, keepdim=True)


def log_prior(posterior: Tensor) -> Tensor:
    return (posterior.sum(dim=0) + 1).log().log_softmax(dim=0)


def class_shares(labels: WeakLabels, steps: int = 100) -> Tensor:
    """Find by EM the prior under which the labels are likeliest. Noisy ones count as right."""
    masks, counts = labels.mask[labels.labelled].unique(dim=0, return_counts=True)
    masks, shares = masks.float(), counts.new_ones(labels.num_classes, dtype=torch.float32)
    for _ in range(steps):
        shares = 1 + shares * (counts / (masks @ shares) @ masks)  # The 1 keeps each above zero.
    return shares / shares.sum()


def fit_by_likelihood(logits: Tensor, annotators: Sequence[WeakLabels], bias: Tensor) -> LabelModel:
    """Fit the scale, bias and matrices together, from `bias`. Weak priors steady a small set."""
    rows = torch.stack([labels.labelled for labels in annotators]).any(dim=0).nonzero()[:, 0]
    classes = logits.shape[1]
    rows = rows[:: 1 + len(rows) * classes // MOST_FITTED]
    logits, annotators = logits[rows], [labels[rows] for labels in annotators]
    log_scale, shift = logits.new_zeros(()), torch.zeros_like(bias)
    # These are the log-odds that a label is right, and how each flip departs from an even spread.
    right = logits.new_full((len(annotators), 1, 1), math.log(4))
    departures = logits.new_zeros(len(annotators), classes, classes)

    def matrices() -> Tensor:
        return (_symmetric(classes, right.sigmoid()).clamp(min=TINY).log() + departures).softmax(2)

    def loss() -> Tensor:
        model = LabelModel(1.0, bias + shift, matrices())
        prior = (4 * functional.logsigmoid(right) + functional.logsigmoid(-right) / 2).sum()
        prior = prior - log_scale**2 / 2 - shift.square().sum() / 8 - departures.square().sum() / 4
        fit = model.log_likelihood(log_scale.exp() * logits, annotators)
        return -(fit + prior) / max(1, len(rows))

    minimise(loss, [log_scale, shift, right, departures], steps=50, tolerance=1e-7)
    return LabelModel(float(log_scale.exp()), bias + shift, matrices())


def skill(predicted: Tensor) -> float:
    """Return the Brier skill of a calibrated p(y | x): 0 for the prior alone, 1 for certainty."""
    chance = predicted.mean(dim=0).square().sum()
    return float((predicted.square().sum(dim=1).mean() - chance) / (1 - chance).clamp(min=1e-6))


def expected_error(predicted: Tensor) -> float:
    return 1 - float(predicted.amax(dim=1).mean())


def wrong_share(posterior: Tensor, annotators: Sequence[WeakLabels]) -> float:
    """Estimate the share of noisy labels that are wrong. It is 1 if there are none."""
    wrong = torch.cat([(posterior * ~one.mask).sum(dim=1)[one.doubtful] for one in annotators])
    return float(wrong.mean()) if len(wrong) else 1.0


def is_believable(predicted: Tensor, annotators: Sequence[WeakLabels], label_error: float) -> bool:
    """Say whether calibrated predictions, made without these labels, may overrule them.

    Where the two hardly agree, "a sure classifier and random labels" fits as well as the reverse.
    So the skill is taken three standard errors lower, for n kappa^2 labels, with Cohen's kappa.
    """
    guessed = functional.one_hot(predicted.argmax(dim=1), predicted.shape[1]).float()
    guesses = torch.cat([guessed[one.labelled] for one in annotators])
    masks = torch.cat([one.mask[one.labelled] for one in annotators]).float()
    agreed, chance = (guesses * masks).sum(dim=1).mean(), guesses.mean(dim=0) @ masks.mean(dim=0)
    kappa = float((agreed - chance) / (1 - chance).clamp(min=1e-6))
    # This would be the variance of the agreement, were the labels shuffled among the images.
    shuffled = (guesses.T.cov(correction=0) * masks.T.cov(correction=0)).sum() / len(masks)
    if agreed - chance <= 4 * shuffled.clamp(min=1e-12).sqrt():
        return False
    seen = skill(predicted)
    sure = seen - 3 * math.sqrt(max(0.1, seen * (1 - seen)) / len(masks)) / kappa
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
