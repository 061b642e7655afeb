"""Inferring the training labels, on logits whose true scale and noise are known."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from delta_core import WeakLabels, corruptions, relabel
from delta_core.labels.relabelling import label_log_likelihood, ranked, relabel_if_believable


def calibrated(count=3000, classes=4, spread=3):
    logits = spread * torch.randn(count, classes, dtype=torch.float64)
    return logits, torch.multinomial(logits.softmax(dim=1), 1)[:, 0]


@pytest.mark.parametrize("scale", [0.1, 1, 8])
def test_it_finds_bayes_posterior_whatever_the_logits_scale(scale):
    logits, true = calibrated()
    labels = corruptions.symmetric(true, 4, seed=0, rate=0.3)
    bayes = (logits + torch.where(labels.mask, 0.7, 0.1).log()).softmax(dim=1)
    found = relabel(scale * logits, labels)
    assert (found.posterior - bayes).abs().mean() < 0.02
    wrong = ~labels.mask[torch.arange(len(true)), true]
    assert wrong[found.order[:300]].float().mean() > 0.95


def test_clean_labels_are_hardly_flagged():
    logits, true = calibrated()
    assert relabel(logits, WeakLabels.noisy(true, 4)).flagged.float().mean() < 0.01


def test_a_model_that_cannot_predict_the_labels_does_not_overrule_them():
    logits, true = calibrated(spread=5)
    labels = corruptions.symmetric(true, 4, seed=0, rate=0.3)
    good = relabel_if_believable(logits, labels)
    assert good.warning is None
    assert torch.equal(good.flagged, relabel(logits, labels).flagged)
    poor = logits + 10 * torch.randn_like(logits)
    assert relabel(poor, labels).flagged.any()
    found = relabel_if_believable(poor, labels)
    assert "too poorly" in found.warning
    assert torch.equal(found.posterior.argmax(dim=1), labels.mask.int().argmax(dim=1))


def test_memorised_labels_do_not_vouch_for_a_model():
    logits, true = calibrated()
    labels, held_out = corruptions.symmetric(true, 4, seed=0), torch.arange(3000) < 300
    memorised = torch.where(held_out[:, None], torch.randn_like(logits), 9.0 * labels.mask)
    assert relabel_if_believable(memorised, labels).warning is None
    assert "too poorly" in relabel_if_believable(memorised, labels, held_out).warning


def test_mistakes_that_round_to_certain_are_still_ranked():
    posterior = torch.tensor([[1e-9, 1.0], [1e-20, 1.0], [1e-12, 1.0]])
    labels = WeakLabels.noisy(torch.zeros(3, dtype=torch.long), 2)
    assert ranked(posterior, posterior, labels).order.tolist() == [1, 2, 0]


ROW = st.tuples(st.sets(st.integers(0, 2), min_size=1), st.booleans())


@given(st.lists(ROW, min_size=1, max_size=6), st.sampled_from([0.0, 1.0, 1e4]))
def test_a_trusted_label_stands_and_flagged_rows_come_first(rows, size):
    mask = torch.tensor([[c in named for c in range(3)] for named, _ in rows])
    labels = WeakLabels(mask, torch.tensor([trusted for _, trusted in rows]))
    found = relabel(size * torch.randn(len(rows), 3, generator=torch.manual_seed(0)), labels)
    assert found.posterior.sum(dim=1).tolist() == pytest.approx([1] * len(rows))
    assert not (found.posterior * ~mask)[labels.trusted].any()
    assert sorted(found.order.tolist()) == list(range(len(rows)))
    assert found.flagged[found.order].tolist() == sorted(found.flagged.tolist(), reverse=True)


def test_a_rare_class_is_not_overruled_for_being_scored_low():
    true = torch.arange(1050) >= 1000
    margin = torch.randn(1050) + 6 * true - 6.5  # it tells the two apart, but seldom says rare
    given = true.long()
    given[[0, -1]] = 1 - given[[0, -1]]
    found = relabel(torch.stack([0 * margin, margin], dim=1), WeakLabels.noisy(given, 2))
    assert (margin[true] < 0).sum() > 25
    assert found.flagged.sum() <= 4
    assert found.flagged[0]


def test_the_likelihood_of_noisy_labels_ranks_classifiers_and_ignores_their_scale():
    true = torch.arange(1000) % 5
    labels, noise = corruptions.symmetric(true, 5, seed=0, rate=0.4), torch.randn(1000, 5)
    weak, fair, strong = (noise + size * torch.eye(5)[true] for size in (1, 2, 6))
    scores = [label_log_likelihood(x, labels) for x in (noise, weak, fair, strong)]
    assert scores == sorted(scores)
    right = float(labels.mask[torch.arange(1000), true].float().mean())
    entropy = -right * math.log(right) - (1 - right) * math.log((1 - right) / 4)
    assert scores[-1] == pytest.approx(-entropy, abs=0.03)  # which a perfect classifier scores
    assert label_log_likelihood(3 * fair, labels) == pytest.approx(scores[2], abs=1e-3)
