"""Synthetic weak labels: the paper's (Section 4, Appendix C), and harder ones from other papers.

Each function maps (true labels, class count, seed) to weak labels and leaves its input alone. Those
that depend on the image take a classifier's N x C logits in place of the class count.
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


def instance_dependent(labels: Tensor, logits: Tensor, rate: float = 0.4) -> WeakLabels:
    """Chen et al. (2021): the share `rate` of images with the strongest wrong class take it."""
    _check_range("rate", rate, 0, 1)
    true = one_hot(labels, logits.shape[1])
    strength, rival = logits.masked_fill(true, -torch.inf).max(dim=1)
    # Log-odds sort as the probabilities do, and do not round to a tie.
    others = logits.scatter(1, rival[:, None], -torch.inf).logsumexp(dim=1)
    rows = (strength - others).argsort(descending=True, stable=True)[: round(rate * len(labels))]
    return WeakLabels.noisy(labels.long().index_copy(0, rows, rival[rows]), logits.shape[1])


def instance_sets(labels: Tensor, logits: Tensor, seed: int, rate: float = 0.4) -> WeakLabels:
    """Xu et al. (2021): wrong classes join by their probabilities, scaled to a mean of `rate`."""
    _check_range("rate", rate, 0, 1)
    true = one_hot(labels, num_classes := logits.shape[1])
    inclusion = rate * num_classes * logits.masked_fill(true, -torch.inf).softmax(dim=1)
    draws = torch.rand(true.shape, generator=stream(seed, "instance_sets"))
    return WeakLabels.candidates(true | (draws < inclusion))


def noisy_sets(
    labels: Tensor, num_classes: int, seed: int, rate: float = 0.2, joining: float = 0.3
) -> WeakLabels:
    """Wang et al. (2023): the true class is left out with probability `rate`.

    Each other one joins with probability `joining`, and an empty set is drawn again. The sets pass
    for ones that hold the true class, as people's do.
    """
    _check_range("rate", rate, 0, 0.99)
    _check_range("joining", joining, 0, 1)
    true, rng = one_hot(labels, num_classes), stream(seed, "noisy_sets")
    inclusion, mask = torch.where(true, 1.0 - rate, float(joining)), torch.zeros_like(true)
    while (empty := ~mask.any(dim=1)).any():
        mask[empty] = torch.rand(int(empty.sum()), num_classes, generator=rng) < inclusion[empty]
    return WeakLabels.candidates(mask)


def complementary(labels: Tensor, num_classes: int, seed: int, count: int = 1) -> WeakLabels:
    """Ishida et al. (2017): a label names `count` classes that the image is not."""
    if not isinstance(count, int) or not 0 < count < num_classes:
        raise ValueError(f"count must be a whole number from 1 to {num_classes - 1}, not {count}")
    true = one_hot(labels, num_classes)
    draws = torch.rand(true.shape, generator=stream(seed, "complementary")).masked_fill(true, -1)
    return WeakLabels.candidates(torch.ones_like(true).scatter(1, draws.topk(count).indices, False))


def mixed(
    labels: Tensor,
    num_classes: int,
    seed: int,
    rate: float = 0.4,
    joining: float = 0.5,
    set_share: float = 0.3,
    blank_share: float = 0.4,
) -> WeakLabels:
    """Some images get `random_sets` and some no label. The rest get `symmetric` noise at `rate`."""
    _check_range("blank_share", blank_share, 0, 1)
    _check_range("set_share", set_share, 0, 1 - blank_share + 1e-9)
    _check_range("joining", joining, 0, 1)
    draws = torch.rand(len(labels), generator=stream(seed, "mixed"))
    is_blank, is_single = draws < blank_share, draws >= blank_share + set_share
    single = symmetric(labels, num_classes, seed, rate).mask
    sets = random_sets(labels, num_classes, seed, joining).mask
    return WeakLabels(torch.where(is_single[:, None], single, sets | is_blank[:, None]), ~is_single)


def _draw_sets(labels: Tensor, inclusion: Tensor, seed: int) -> WeakLabels:
    true = one_hot(labels, len(inclusion))
    draws = torch.rand(true.shape, generator=stream(seed, "candidate_sets"))
    return WeakLabels.candidates(true | (draws < inclusion[labels.long()]))


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value}")
