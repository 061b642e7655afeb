"""The paper's synthetic weak labels (Section 4, Appendix C).

Each function maps (true labels, class count, seed) to weak labels and leaves its input alone.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral

import torch
from torch import Tensor

from delta_core.labels import WeakLabels, one_hot
from delta_core.support.seeding import stream


def clean(labels: Tensor, num_classes: int, seed: int = 0) -> WeakLabels:
    """Corrupt nothing. It takes a seed so that it can stand wherever the others do."""
    return WeakLabels.clean(labels, num_classes)


def symmetric(labels: Tensor, num_classes: int, seed: int, rate: float = 0.4) -> WeakLabels:
    """Sym-40%: with probability `rate` a label moves to one of the *other* classes."""
    _check_range("rate", rate, 0, 1)
    rng = stream(seed, "symmetric")
    flip = torch.rand(len(labels), generator=rng) < rate
    offset = torch.randint(1, num_classes, (len(labels),), generator=rng)
    true = one_hot(labels, num_classes).int().argmax(dim=1)
    return WeakLabels.noisy(torch.where(flip, (true + offset) % num_classes, true), num_classes)


def asymmetric(
    labels: Tensor, num_classes: int, seed: int, flips: Sequence[Sequence[int]], rate: float = 0.4
) -> WeakLabels:
    """Asym-40%: each (source, target) pair of `flips` applies with probability `rate`.

    All flips start from the true labels, so a swapped pair is never flipped back.
    """
    _check_range("rate", rate, 0, 1)
    target = flip_targets(flips, num_classes)
    flip = torch.rand(len(labels), generator=stream(seed, "asymmetric")) < rate
    true = one_hot(labels, num_classes).int().argmax(dim=1)
    return WeakLabels.noisy(torch.where(flip, target[true], true), num_classes)


def flip_targets(flips: Sequence[Sequence[int]], num_classes: int) -> Tensor:
    """Return the class that each one turns into when it flips."""
    target = torch.arange(num_classes)
    pairs = isinstance(flips, Iterable) and all(
        isinstance(pair, Sequence) and len(pair) == 2 for pair in flips
    )
    if not pairs or not all(isinstance(c, Integral) for pair in flips for c in pair):
        raise ValueError(f"flips must list [source, target] pairs of class indices, not {flips}")
    for source, destination in flips:
        if not (0 <= source < num_classes and 0 <= destination < num_classes):
            raise ValueError(f"flip {source} -> {destination} is outside 0..{num_classes - 1}")
        target[source] = destination
    return target


def random_sets(labels: Tensor, num_classes: int, seed: int, rate: float = 0.5) -> WeakLabels:
    """Random: each wrong class joins the candidate set with probability `rate`."""
    _check_range("rate", rate, 0, 1)
    return _draw_sets(labels, torch.full((num_classes, num_classes), float(rate)), seed)


def class_dependent_sets(
    labels: Tensor, num_classes: int, seed: int, rate: float = 0.5, spread: float = 0.2
) -> WeakLabels:
    """Class-Dept.: the classes after the true one join at rate + spread, rate, rate - spread, ...

    Appendix C calls its matrix circulant but prints two rows that are not: this rotates its first.
    """
    _check_range("spread", spread, 0, 0.5)
    _check_range("rate", rate, spread, 1 - spread)
    classes = torch.arange(num_classes)
    offset = (classes[None, :] - classes[:, None]) % num_classes
    cycle = torch.tensor([rate + spread, rate, rate - spread])
    return _draw_sets(labels, cycle[(offset - 1) % 3], seed)


def few_labels(labels: Tensor, num_classes: int, seed: int, rate: float = 0.01) -> WeakLabels:
    """1% and 10% Labels: each class keeps the share `rate` of its labels, and at least one."""
    if not 0 < rate <= 1:
        raise ValueError(f"rate must be above 0 and at most 1, not {rate}")
    rng = stream(seed, "few_labels")
    mask = one_hot(labels, num_classes)
    hidden = torch.ones(len(labels), dtype=torch.bool)
    for members in mask.T:
        rows = members.nonzero()[:, 0]
        count = max(1, round(rate * len(rows)))
        hidden[rows[torch.randperm(len(rows), generator=rng)[:count]]] = False
    return WeakLabels.candidates(mask | hidden[:, None])


def _draw_sets(labels: Tensor, inclusion: Tensor, seed: int) -> WeakLabels:
    true = one_hot(labels, len(inclusion))
    draws = torch.rand(true.shape, generator=stream(seed, "candidate_sets"))
    return WeakLabels.candidates(true | (draws < inclusion[labels.long()]))


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value}")
