"""The harder corruptions: their rates, what they depend on, and that the seed decides them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import read_json
from hypothesis import given, settings
from hypothesis import strategies as st
from photos import make, save, text_of

from benchmark.datasets import stress
from benchmark.datasets.image_set import NO_CLASS, ImageSet, Split
from benchmark.datasets.loading import build_data, corrupted
from benchmark.launch.run_cell import run_cell
from benchmark.reporting.results import STRESS_ONLY
from delta_core import corruptions
from delta_core.labels import one_hot

CLASSES, COUNT = 5, 4000
TRUE = torch.arange(COUNT) % CLASSES
RATES, SEEDS = st.floats(0, 0.8), st.integers(0, 1000)
CHANCE = 0.04  # This is five standard errors of a share of COUNT.


def blends(count=500):
    """Each class has a bright row, and each image a fainter one of the class that it resembles."""
    rng, true = np.random.default_rng(0), TRUE[:count].numpy()
    like = (true + rng.integers(1, CLASSES, count)) % CLASSES
    images = rng.integers(0, 30, (count, 1, 8, 8), np.uint8)
    images[np.arange(count), 0, true] += 200
    images[np.arange(count), 0, like] += (strength := rng.integers(40, 190, (count, 1), np.uint8))
    split = Split(images, true)
    return ImageSet(split, split, tuple("abcde")), like, strength[:, 0]


DATA, LIKE, STRENGTH = blends()


def lacks(labels, true=TRUE):
    return ~labels.mask[torch.arange(len(labels)), true[: len(labels)]]


@given(st.floats(0.1, 0.8), SEEDS)
@settings(max_examples=5)
def test_instance_labels_go_to_the_images_most_like_another_class(rate, seed):
    _, labels = stress.instance_labels(DATA, seed, rate)
    wrong = lacks(labels).numpy()
    assert wrong.sum() == round(rate * len(wrong))
    assert (labels.mask.int().argmax(dim=1).numpy() == LIKE)[wrong].mean() > 0.7  # Chance is 0.25.
    assert STRENGTH[wrong].mean() > STRENGTH[~wrong].mean() + 30


@given(RATES, SEEDS)
def test_instance_sets_follow_the_classifier_at_their_rate(rate, seed):
    logits = torch.randn(COUNT, CLASSES, generator=torch.Generator().manual_seed(0))
    labels, others = corruptions.instance_sets(TRUE, logits, seed, rate), ~one_hot(TRUE, CLASSES)
    shares = logits.exp() * others / (logits.exp() * others).sum(dim=1, keepdim=True)
    expected = (rate * CLASSES * shares).clamp(max=1)
    assert not lacks(labels).any()
    for some in (others & (shares > 0.25), others & (shares <= 0.25)):
        assert (labels.mask[some].float() - expected[some]).mean().abs() < CHANCE


def test_an_images_set_holds_the_class_that_it_resembles():
    _, labels = stress.instance_sets(DATA, 0, 0.3)
    resembled = labels.mask[np.arange(len(LIKE)), LIKE].float().mean()
    each_other = (labels.mask.sum(dim=1).float().mean() - 1 - resembled) / (CLASSES - 2)
    assert resembled > 3 * each_other


@given(RATES, st.floats(0.1, 0.9), SEEDS)
def test_noisy_sets_lack_the_true_class_at_their_rate_and_are_never_empty(rate, joining, seed):
    labels = corruptions.noisy_sets(TRUE, CLASSES, seed, rate, joining)
    empty = rate * (1 - joining) ** (CLASSES - 1)
    assert labels.mask.any(dim=1).all()
    assert lacks(labels).float().mean() == pytest.approx((rate - empty) / (1 - empty), abs=CHANCE)


@given(st.integers(1, CLASSES - 1), SEEDS)
def test_complementary_labels_rule_out_wrong_classes_evenly(count, seed):
    labels = corruptions.complementary(TRUE, CLASSES, seed, count)
    assert not lacks(labels).any()
    assert ((~labels.mask).sum(dim=1) == count).all()
    shares = (~labels.mask).sum(dim=0) / COUNT
    assert shares.tolist() == pytest.approx([count / CLASSES] * CLASSES, abs=CHANCE)


@given(RATES, st.floats(0, 0.4), st.floats(0, 0.4), SEEDS)
def test_mixed_labels_have_each_kind_at_its_share(rate, sets, blanks, seed):
    labels = corruptions.mixed(TRUE, CLASSES, seed, rate, 0.0, sets, blanks)
    found = [x.float().mean() for x in (labels.doubtful, ~labels.labelled, lacks(labels))]
    assert found == pytest.approx([single := 1 - sets - blanks, blanks, rate * single], abs=CHANCE)
    assert not lacks(labels)[labels.trusted].any()


@given(RATES, SEEDS)
def test_an_open_set_keeps_the_strays_for_training_alone(rate, seed):
    data, labels = stress.open_set(DATA, seed, rate, stray_share=0.2)
    is_stray = data.train.labels == NO_CLASS
    assert (data.class_names, is_stray.tolist()) == (tuple("abcd"), (TRUE[:500] == 4).tolist())
    assert data.test.labels.max() == data.for_scoring.train.labels.max() == 3
    assert labels.mask[is_stray].sum(dim=0).min() > 5
    assert lacks(labels, TRUE.clamp(max=3))[~is_stray].float().mean() == pytest.approx(
        rate, abs=0.11
    )


@given(st.floats(1, 200), SEEDS)
def test_a_long_tail_thins_the_training_images_but_not_the_reference(imbalance, seed):
    data, labels = stress.long_tail(DATA, seed, 0.5, imbalance)
    expected = [max(1, round(100 / imbalance ** (k / 4))) for k in range(CLASSES)]
    assert np.bincount(data.train.labels).tolist() == pytest.approx(expected, abs=1)
    assert not lacks(labels, torch.from_numpy(data.train.labels)).any()
    assert data.for_scoring.train is DATA.train
    assert stress.long_tail(DATA, seed, 0.0, imbalance)[0].sha256() == data.sha256()


@pytest.mark.parametrize("name", sorted(x for x in STRESS_ONLY if not x.endswith("clean")))
def test_each_is_a_function_of_the_seed_and_runs_on_a_folder(plan, tmp_path, name):
    cell, site = plan(f"annotation={name}")
    data = replace(DATA, train=Split(DATA.train.images // 32, DATA.train.labels))
    first, again, other = (corrupted(replace(cell, seed=x), data)[1].sha256() for x in (0, 0, 1))
    assert first == again != other

    table = save(tmp_path, text_of(make(tmp_path, per_class=20)))
    own = ["dataset=folder", f"dataset.images={tmp_path / 'photos'}", f"dataset.labels={table}"]
    cell, site = plan(f"annotation={name}", *own, "method=two_stage_probe", "resolution=6")
    result = read_json(run_cell(cell, site))
    assert result["protocol"]["reference_images"] == (60 if name == "open_set" else 80)
    assert {"cw_fid", "worst_consistency", "sample_accuracy", "kid"} <= result["metrics"].keys()
    assert corrupted(cell, build_data(cell, site.data_dir))[1].sha256() == result["labels_sha256"]
