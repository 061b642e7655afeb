import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core import Batches, WeakLabels, corruptions, from_uint8, to_uint8

TRUE = torch.arange(100_000) % 10
CIFAR_FLIPS = [[9, 1], [2, 0], [4, 7], [3, 5], [5, 3]]
CORRUPTIONS = [
    corruptions.symmetric,
    lambda *args: corruptions.asymmetric(*args, CIFAR_FLIPS),
    corruptions.random_sets,
    corruptions.class_dependent_sets,
    corruptions.few_labels,
]


def rates(weak):
    """How often each class is named, for each true class."""
    return torch.stack([weak.mask[c == TRUE].float().mean(0) for c in range(10)])


@pytest.mark.parametrize("rate", [0.2, 0.4])
def test_symmetric_noise_never_redraws_the_true_class(rate):
    weak = corruptions.symmetric(TRUE, 10, 0, rate)
    wanted = torch.full((10, 10), rate / 9).fill_diagonal_(1 - rate)
    assert (rates(weak) - wanted).abs().max() < 0.02
    assert rates(weak).diagonal().mean() == pytest.approx(1 - rate, abs=0.005)
    assert weak.kinds() == {"noisy"}


def test_asymmetric_noise_flips_a_swapped_pair_once():
    wanted = torch.eye(10)
    for source, target in CIFAR_FLIPS:
        wanted[source, source], wanted[source, target] = 0.6, 0.4
    measured = rates(corruptions.asymmetric(TRUE, 10, 0, CIFAR_FLIPS))
    assert (measured - wanted).abs().max() < 0.02
    assert torch.equal(measured == 0, wanted == 0)


def test_random_sets():
    weak = corruptions.random_sets(TRUE, 10, 0)
    assert (rates(weak) - torch.full((10, 10), 0.5).fill_diagonal_(1)).abs().max() < 0.02
    assert weak.mask[torch.arange(len(TRUE)), TRUE].all()
    assert (weak.mask.sum(1) == 1).float().mean() == pytest.approx(1 / 512, abs=0.0006)
    assert weak.kinds() == {"ambiguous"}


def test_class_dependent_sets_rotate_the_papers_first_row():
    first = torch.tensor([1, 0.7, 0.5, 0.3, 0.7, 0.5, 0.3, 0.7, 0.5, 0.3])
    wanted = torch.stack([first.roll(c) for c in range(10)])
    weak = corruptions.class_dependent_sets(TRUE, 10, 0)
    assert (rates(weak) - wanted).abs().max() < 0.02
    assert weak.mask[torch.arange(len(TRUE)), TRUE].all()


@pytest.mark.parametrize(("rate", "each"), [(0.01, 100), (0.1, 1000), (1e-9, 1)])
def test_few_labels_keeps_the_same_share_of_each_class(rate, each):
    weak = corruptions.few_labels(TRUE, 10, 0, rate)
    assert torch.bincount(TRUE[weak.labelled]).tolist() == [each] * 10
    assert torch.equal(weak.mask[weak.labelled], WeakLabels.clean(TRUE[weak.labelled], 10).mask)
    assert weak.kinds() == {"semi"}


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_a_corruption_is_a_pure_function_of_the_seed(corrupt):
    true = TRUE[:2000].clone()
    first, again, other = (corrupt(true, 10, seed).sha256() for seed in (3, 3, 4))
    assert first == again != other
    assert torch.equal(true, TRUE[:2000])


def test_one_set_can_mix_the_kinds():
    mask = torch.tensor([[1, 0, 0], [1, 1, 0], [1, 1, 1]]).bool()
    weak = WeakLabels(mask, torch.tensor([False, True, False]))
    assert weak.kinds() == {"noisy", "ambiguous"}
    assert weak.doubtful.tolist() == [True, False, False]
    assert WeakLabels.semi(torch.tensor([2, -1]), 3).mask.tolist() == [[0, 0, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: WeakLabels.noisy(torch.tensor([0, 3]), 3), "label 3 is outside"),
        (lambda: WeakLabels.clean(torch.tensor([0.0]), 3), "integers"),
        (lambda: WeakLabels.candidates(torch.ones(2, 3)), "boolean"),
        (lambda: WeakLabels.candidates(torch.zeros(2, 3).bool()).kinds(), "row 0"),
        (lambda: corruptions.symmetric(TRUE, 10, 0, rate=40), "between 0 and 1"),
        (lambda: corruptions.asymmetric(TRUE, 10, 0, [[1, 10]]), "outside"),
        (lambda: corruptions.asymmetric(TRUE, 10, 0, [1, 2]), "pairs"),
        (lambda: corruptions.asymmetric(TRUE, 10, 0, [["cat", "dog"]]), "class indices"),
    ],
)
def test_bad_labels_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@given(st.integers(1, 30), st.integers(1, 40), st.integers(0, 5))
def test_batches_are_whole_epochs_and_need_no_history(count, batch_size, seed):
    def batches():
        labels = WeakLabels.clean(TRUE[:count], 10)
        return Batches(torch.zeros(count, 1, 1, 1), labels, batch_size, seed)

    in_order = batches()
    rows = torch.cat([in_order.at(step).indices for step in range(count)])
    for epoch in rows.split(count):
        assert sorted(epoch.tolist()) == list(range(count))
    assert torch.equal(batches().at(count - 1).indices, rows[-batch_size:])


@pytest.mark.parametrize(
    ("corrupt", "low", "high"),
    [(corruptions.few_labels, 32, 32), (corruptions.random_sets, 60, 64)],
)
def test_half_of_a_batch_is_labelled_when_labels_are_few(corrupt, low, high):
    batches = Batches(torch.zeros(5000, 1, 1, 1), corrupt(TRUE[:5000], 10, 0))
    for step in range(20):
        assert low <= batches.at(step).labels.labelled.sum() <= high


def test_pixels_survive_the_round_trip():
    pixels = torch.arange(256, dtype=torch.uint8)
    assert torch.equal(to_uint8(from_uint8(pixels)), pixels)
