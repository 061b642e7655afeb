import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core.diffusion.adaptive import classify_adaptively, spread_out
from delta_core.diffusion.classifier import classify
from delta_core.diffusion.schedules import classifier_sigmas
from delta_core.losses import loss_weight

MEANS = 0.25 * torch.linspace(0, 60, 48).square().sin().reshape(6, 8)
SIGMAS, PRIOR = classifier_sigmas(32), torch.linspace(0, 1, 6).log_softmax(0)


class Exact:
    """The denoiser of Gaussian classes. It counts the (image, class) pairs of each call."""

    def __init__(self):
        self.pairs = []

    def __call__(self, noised, sigma, conditions):
        self.pairs.append(conditions.shape[:2].numel())
        mean = conditions @ MEANS
        return mean + (0.04 / (0.04 + sigma**2))[:, None, None] * (noised[:, None] - mean)


def drawn(count):
    true = torch.arange(count) % 6
    return MEANS[true] + 0.2 * torch.randn(count, 8), true


@given(st.integers(1, 200))
def test_the_order_has_each_level_once_and_begins_far_apart(count):
    order = spread_out(count)
    assert sorted(order) == list(range(count))
    assert spread_out(64)[:4] == [24, 56, 40, 8]


@pytest.mark.parametrize("input_sigma", [0, 0.3])
def test_when_it_drops_nothing_it_is_the_fixed_schedule_with_edms_weights(input_sigma):
    images, sigmas = drawn(20)[0], classifier_sigmas(32, above=input_sigma)
    order = sigmas[spread_out(32)]
    weights = loss_weight(order) / loss_weight(torch.tensor(math.exp(-1.2))) / 32
    fixed = classify(Exact(), images, 6, order, 50, 0, PRIOR, weights, input_sigma)
    ours = classify_adaptively(
        Exact(), images, PRIOR, sigmas, 50, standard_errors=1e9, input_sigma=input_sigma
    )
    torch.testing.assert_close(ours, fixed - fixed.amax(1, keepdim=True), atol=1e-3, rtol=1e-3)


def test_it_keeps_the_accuracy_with_a_fraction_of_the_calls():
    (images, true), counted = drawn(1200), Exact()
    full = classify_adaptively(Exact(), images, PRIOR, SIGMAS, 50, standard_errors=1e9)
    ours = classify_adaptively(counted, images, PRIOR, SIGMAS, 50)
    right = [(logits.argmax(1) == true).float().mean() for logits in (full, ours)]
    assert right[0] > 0.6
    assert right[1] > right[0] - 0.03
    assert sum(counted.pairs) < 1200 * 6 * 32 / 3
    assert max(counted.pairs) <= 1200 * 6


def test_an_images_logits_depend_neither_on_its_batch_nor_on_how_classes_are_asked_for():
    images = drawn(30)[0]
    together = classify_adaptively(Exact(), images, PRIOR, SIGMAS, 50)
    alone = [classify_adaptively(Exact(), x, PRIOR, SIGMAS, 50) for x in images.split(7)]
    at_once = classify_adaptively(Exact(), images, PRIOR, SIGMAS, 50, one_pass=True)
    for other in (torch.cat(alone), at_once):
        torch.testing.assert_close(other, together, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("levels", [1, 2])
def test_fewer_levels_than_its_first_round_will_do(levels):
    logits = classify_adaptively(Exact(), drawn(5)[0], PRIOR, classifier_sigmas(levels), 50)
    assert logits.amax(dim=1).tolist() == [0] * 5
