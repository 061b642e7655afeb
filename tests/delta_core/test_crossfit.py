"""Cross-fitted EM, on Gaussian classes whose true labels and noise are known."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from delta_core import Votes, WeakLabels, corruptions
from delta_core.labels import crossfit, evidence
from delta_core.labels.crossfit import ProbeSettings, cross_fit
from delta_core.labels.evidence import Evidence
from delta_core.labels.label_model import LabelModel, fit_by_likelihood, flip_matrices


def clusters(sizes=(400,) * 4, apart=3.5, width=24):
    true = torch.repeat_interleave(torch.tensor(sizes))
    features = torch.randn(len(true), width) + apart * torch.eye(width)[true]
    return functional.normalize(features - features.mean(dim=0), dim=1), true


def right(posterior, true):
    return float((posterior.argmax(dim=1) == true).float().mean())


def mixed(true):
    noisy, sets = corruptions.symmetric(true, 4, 0), corruptions.random_sets(true, 4, 0)
    kind = torch.arange(len(true)) % 3
    mask = torch.where(kind[:, None] == 0, noisy.mask, sets.mask | (kind[:, None] == 2))
    return WeakLabels(mask, kind > 0)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda true: corruptions.symmetric(true, 4, 0),
        lambda true: corruptions.asymmetric(true, 4, 0, [[0, 1], [2, 3], [3, 2]]),
        lambda true: corruptions.random_sets(true, 4, 0),
        lambda true: corruptions.few_labels(true, 4, 0, rate=0.02),
        mixed,
    ],
    ids=["symmetric", "asymmetric", "sets", "few", "mixed"],
)
def test_it_recovers_the_classes_and_knows_how_often(corrupt):
    features, true = clusters()
    labels = corrupt(true)
    found = cross_fit(features, labels)
    assert found.believed
    assert right(found.posterior, true) > 0.97
    assert found.posterior.amax(1).mean() == pytest.approx(right(found.posterior, true), abs=0.02)
    assert right(found.logits(features), true) > 0.97
    assert not (found.posterior * ~labels.mask)[labels.trusted].any()


def voted(annotators):
    votes = torch.stack([one.mask for one in annotators], dim=1)
    majority = WeakLabels.noisy(votes.sum(dim=1).argmax(dim=1), votes.shape[2])
    named = votes & ~votes.all(dim=2, keepdim=True)
    return WeakLabels(majority.mask, majority.trusted, Votes(named.nonzero().numpy(), *votes.shape))


def diagonals(found, labels):
    return flip_matrices(found.posterior, Evidence.of(labels)).diagonal(dim1=1, dim2=2)


def test_each_annotator_gets_a_matrix():
    features, true = clusters()
    careful, careless = (
        corruptions.symmetric(true, 4, n, rate) for n, rate in enumerate([0.1, 0.5])
    )
    found = cross_fit(features, labels := voted([careful, careless]))
    assert diagonals(found, labels).mean(1).tolist() == pytest.approx([0.9, 0.5], abs=0.03)
    assert right(found.posterior, true) > right(cross_fit(features, careless).posterior, true)


def test_one_careful_annotator_outweighs_two_who_guess():
    features, true = clusters(apart=3.0)
    labels = voted([corruptions.symmetric(true, 4, n, x) for n, x in enumerate([0.02, 0.7, 0.7])])
    of_majority = cross_fit(features, WeakLabels(labels.mask, labels.trusted)).posterior
    share = right(cross_fit(features, labels).posterior, true)
    assert share > right(labels.by_annotator()[0].mask.int(), true)
    assert share > right(of_majority, true) + 0.02


def test_a_hundred_votes_an_image_do_not_underflow():
    features, true = clusters((200,) * 4)
    labels = voted([corruptions.symmetric(true, 4, seed, 0.5) for seed in range(100)])
    found = cross_fit(features, labels, ProbeSettings(folds=2, rounds=1))
    assert right(found.posterior, true) == 1
    assert diagonals(found, labels).mean() == pytest.approx(0.5, abs=0.02)


@given(st.integers(1, 60), st.integers(0, 100))
@settings(max_examples=15)
def test_the_likelihood_of_independent_votes_is_their_product(count, seed):
    generator, true = torch.Generator().manual_seed(seed), torch.arange(20) % 4
    annotators = [corruptions.symmetric(true, 4, seed + n, 0.5) for n in range(count)]
    matrices = torch.randn(count, 4, 4, generator=generator).softmax(dim=2)
    logits = torch.randn(20, 4, generator=generator)
    logs = sum(x.mask.float() @ m.log().T for x, m in zip(annotators, matrices, strict=True))
    model, votes = LabelModel(1.0, torch.zeros(4), matrices), Evidence.of(voted(annotators))
    torch.testing.assert_close(model.posterior(logits, votes), (logits + logs).softmax(1))
    each = (x.mask * (logits.softmax(dim=1) @ m) for x, m in zip(annotators, matrices, strict=True))
    wanted = sum(float(x.sum(dim=1).log().sum()) for x in each) / count
    assert float(model.log_likelihood(logits, votes)) == pytest.approx(wanted, rel=1e-4)


def test_votes_that_err_together_do_no_worse_than_their_majority():
    features, true = clusters(apart=3.0)
    crowd = corruptions.symmetric(true, 4, 0, 0.2).mask.int().argmax(dim=1)
    labels = voted([corruptions.symmetric(crowd, 4, seed, 0.1) for seed in (1, 2, 3)])
    of_majority = cross_fit(features, WeakLabels(labels.mask, labels.trusted)).posterior
    found = cross_fit(features, labels).posterior
    assert right(found, true) > right(of_majority, true) - 0.01
    assert found.amax(1).mean() == pytest.approx(right(found, true), abs=0.03)


def test_a_large_problem_is_fitted_on_samples_and_in_parts(monkeypatch):
    features, true = clusters()
    labels = voted([corruptions.symmetric(true, 4, n, 0.1 + n % 2 / 2) for n in range(8)])
    monkeypatch.setattr(evidence, "MOST_MATRIX_ENTRIES", 1)
    monkeypatch.setattr(evidence, "ENTRIES_AT_ONCE", 20_000)
    monkeypatch.setattr(crossfit, "MOST_FOR_A_HEAD", 800)
    pooled = Evidence.of(labels)
    assert (pooled.annotators, len(list(pooled.parts()))) == (4, 3)
    found = cross_fit(features, labels, ProbeSettings(folds=2, rounds=2))
    assert right(found.posterior, true) > 0.99
    assert diagonals(found, labels).mean(1).tolist() == pytest.approx(
        [0.4, 0.4, 0.9, 0.9], abs=0.03
    )


@given(st.lists(st.integers(0, 7), min_size=4, max_size=40), st.integers(0, 9))
@settings(max_examples=20)
def test_a_group_stays_in_one_fold(groups, seed):
    groups, count = torch.tensor(groups), len(groups)
    labels = Evidence.of(WeakLabels.noisy(torch.arange(count) % 2, 2))
    folds = crossfit.Folds(torch.zeros(count, 2), labels, groups, ProbeSettings(), seed)
    assert torch.stack(folds.held_out).sum(dim=0).tolist() == [1] * count
    for held in folds.held_out:
        assert not set(groups[held].tolist()) & set(groups[~held].tolist())


def test_a_trusted_label_overrules_the_votes():
    features, true = clusters((50,) * 4)
    votes = voted([corruptions.symmetric(true, 4, seed, 0.1) for seed in range(3)])
    mask = votes.mask.index_put((torch.tensor(0),), torch.arange(4) == 3)
    labels = WeakLabels(mask, torch.arange(200) == 0, votes.votes)
    assert cross_fit(features, labels, ProbeSettings(rounds=1)).posterior[0, 3] == 1


def test_sets_that_share_no_class_are_votes_like_any_other():
    features, true = clusters()
    sets = [corruptions.random_sets(labels, 4, 0) for labels in (true, true, (true + 1) % 4)]
    assert right(cross_fit(features, voted(sets)).posterior, true) > 0.95


def test_a_one_way_flip_shows_in_its_row_alone():
    features, true = clusters()
    labels = corruptions.asymmetric(true, 4, 0, [[0, 1]])
    matrix = flip_matrices(cross_fit(features, labels).posterior, Evidence.of(labels))[0]
    wanted = torch.eye(4)
    wanted[0, :2] = torch.tensor([0.6, 0.4])
    assert (matrix - wanted).abs().max() < 0.05


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize(("apart", "size"), [(0.0, 400), (0.8, 400), (0.8, 25)])
def test_a_poor_encoder_leaves_the_labels_standing(apart, size, rate):
    features, true = clusters((size,) * 4, apart)
    labels = corruptions.symmetric(true, 4, 0, rate)
    found = cross_fit(features, labels)
    assert not found.believed
    assert torch.equal(found.posterior, labels.mask.float())


def test_a_rare_class_is_neither_flagged_away_nor_swollen():
    features, true = clusters((1000, 50), apart=4.5)
    written = true.clone()
    written[[0, -1]] = 1 - true[[0, -1]]
    posterior = cross_fit(features, WeakLabels.noisy(written, 2)).posterior
    assert set((posterior.argmax(dim=1) != written).nonzero().flatten().tolist()) <= {0, 1049}
    assert set(posterior[torch.arange(1050), written].argsort()[:2].tolist()) == {0, 1049}
    swollen = corruptions.symmetric(true, 2, 0, 0.1)  # two of three rare labels are then wrong
    assert right(swollen.mask.float(), true) < 0.92
    assert right(cross_fit(features, swollen).posterior, true) > 0.98


def test_the_likelihood_finds_the_logits_scale_and_the_noise():
    logits = 3 * torch.randn(6000, 4)
    true = torch.multinomial(logits.softmax(dim=1), 1)[:, 0]
    labels = Evidence.of(corruptions.symmetric(true, 4, 0, 0.3))
    model = fit_by_likelihood(logits / 2, labels, torch.zeros(4))
    assert model.scale == pytest.approx(2, rel=0.15)
    assert model.matrices[0].diagonal().mean() == pytest.approx(0.7, abs=0.03)


ROW = st.tuples(st.sets(st.integers(0, 2), min_size=1), st.booleans())


@settings(max_examples=12)
@given(st.lists(ROW, min_size=3, max_size=20), st.sampled_from([0.0, 1.0]))
def test_any_labels_give_a_posterior_that_keeps_to_the_trusted_ones(rows, spread):
    rows = [({0}, False), *rows]
    mask = torch.tensor([[c in named for c in range(3)] for named, _ in rows])
    labels = WeakLabels(mask, torch.tensor([trusted for _, trusted in rows]))
    features = spread * torch.randn(len(rows), 5, generator=torch.manual_seed(0))
    found = cross_fit(functional.normalize(features, dim=1), labels, ProbeSettings(rounds=1))
    assert found.posterior.sum(dim=1).tolist() == pytest.approx([1] * len(rows), abs=1e-4)
    assert not (found.posterior * ~mask)[labels.trusted].any()
    assert found.head.isfinite().all()


def test_inputs_that_cannot_be_fitted_are_refused():
    features, true = clusters((3, 3))
    with pytest.raises(ValueError, match="one row of features"):
        cross_fit(features[1:], WeakLabels.noisy(true, 2))
    with pytest.raises(ValueError, match="no image has a label"):
        cross_fit(features, WeakLabels.semi(torch.full((6,), -1), 2))
