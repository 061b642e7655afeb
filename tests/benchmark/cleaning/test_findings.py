"""Each image's action and reason, on Gaussian classes whose truth is known."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.cleaning import clean_labels
from delta_core import Votes, WeakLabels

QUICK = {"rounds": 2, "folds": 3}


def clusters(sizes, apart=5.0, width=32, seed=0):
    rng = np.random.default_rng(seed)
    true = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return (apart * np.eye(width)[true] + rng.normal(size=(len(true), width))), true, rng


def spoilt(true, rng, share=0.1):
    classes, is_wrong = true.max() + 1, rng.permutation(len(true)) < share * len(true)
    return (true + is_wrong * rng.integers(1, classes, len(true))) % classes


def rows_with(found, **values):
    chosen = np.all([np.isin(found.findings[key], x) for key, x in values.items()], axis=0)
    return np.flatnonzero(chosen)


def test_shots_of_one_subject_do_not_vouch_for_each_other():
    features, true, rng = clusters([30] * 3, apart=9, width=128)
    labels = np.repeat(spoilt(true, rng), 3)
    shots = np.repeat(features, 3, axis=0) + 0.05 * rng.normal(size=(270, 128))
    found = clean_labels(shots, labels, **QUICK)
    assert sorted(found.suspects.tolist()) == np.flatnonzero(labels != np.repeat(true, 3)).tolist()
    assert found.findings.group.tolist() == [str(n - n % 3) for n in range(270)]


def test_named_groups_do_not_either():
    features, true, rng = clusters([40] * 3, apart=9, width=256)
    labels = np.repeat(spoilt(true, rng), 5)
    shots = np.repeat(features, 5, axis=0) + 0.6 * rng.normal(size=(600, 256))
    wrong = set(np.flatnonzero(labels != np.repeat(true, 5)).tolist())
    assert len(wrong & set(clean_labels(shots, labels, **QUICK).suspects.tolist())) < len(wrong) / 2
    found = clean_labels(shots, labels, groups=[f"p{n // 5}" for n in range(600)], **QUICK)
    assert wrong <= set(rows_with(found, action=["fix", "check"]))
    assert found.findings.group[7] == "p1"


def test_identical_rows_get_one_answer_and_a_leak_is_found():
    features, true, _ = clusters([60] * 3, apart=7)
    features[1], features[3] = features[0], features[2]
    labels = true.copy()
    labels[1], labels[3] = (true[0] + 1) % 3, true[2]
    split = ["test" if n == 3 else "train" for n in range(180)]
    table = (found := clean_labels(features, labels, split=split, **QUICK)).findings
    assert table.inferred[:2].tolist() == [str(true[0])] * 2
    assert table.reason[:4].tolist() == ["copy", "wrong label", "leak", "copy"]
    assert (table.action[2], found.summary["groups_across_splits"]) == ("exclude", 1)


def look_alikes():
    """Classes 0 and 1 overlap, and so do 2 and 3."""
    features, true, rng = clusters([200] * 4, apart=1.5)
    features[:, -1] += 8 * (true // 2)
    return features, true, rng


@pytest.mark.parametrize("share", [0.0, 0.15])
def test_look_alikes_are_checked_and_not_spoilt(share):
    features, true, rng = look_alikes()
    labels = spoilt(true, rng, share)
    found = clean_labels(features, labels, **QUICK)
    fixes, doubted = rows_with(found, action="fix"), rows_with(found, action=["fix", "check"])
    assert (found.classes.numpy() != true)[fixes].sum() <= 0.07 * len(fixes)
    assert (labels != true)[doubted].sum() >= 0.85 * (labels != true).sum()
    assert len(doubted) <= max(0.05, 3 * share) * len(true)
    assert {frozenset(x[:2]) for x in found.summary["overlapping"]} == {
        frozenset("01"),
        frozenset("23"),
    }
    low, high = found.summary["wrong_percent_range"]
    assert low <= 100 * share <= high


def test_people_who_confuse_two_distinct_classes_are_corrected():
    features, true, rng = clusters([200] * 4)
    labels = np.where((true == 0) & (rng.random(800) < 0.35), 1, true)
    found = clean_labels(features, labels)
    fixes = rows_with(found, action="fix")
    assert np.array_equal(found.classes.numpy()[fixes], true[fixes])
    assert len(fixes) >= 0.9 * (labels != true).sum()


def test_checked_labels_are_kept_and_calibrate_the_rest(tmp_path):
    features, true, rng = look_alikes()
    labels = np.where((rng.random(800) < 0.3), true ^ 1, true)

    def misfit(found):
        rest = slice(200, None)
        return abs(
            found.findings.confidence[rest].mean() - (found.classes.numpy() == true)[rest].mean()
        )

    lines = [f"{n},change,{true[n]}" for n in range(200)]
    (path := tmp_path / "decisions.csv").write_text("\n".join(["file,decision,label", *lines]))
    taught = clean_labels(features, labels, decisions=path, **QUICK)
    assert rows_with(taught, action="keep", reason="verified").tolist() == list(range(200))
    assert taught.classes[:200].tolist() == true[:200].tolist()
    assert misfit(taught) < misfit(clean_labels(features, labels, **QUICK)) / 2


def test_a_held_out_blank_is_not_filled():
    features, true, _ = clusters([60] * 3, apart=7)
    split = ["test"] + ["train"] * 179
    table = clean_labels(features, [None, None, *true[2:]], split=split, **QUICK).findings
    assert table.action[:2].tolist() == ["keep", "fix"]


def test_a_verified_label_is_never_flagged():
    features, true, _ = clusters([60] * 3)
    labels = true.copy()
    labels[:2] = (true[:2] + 1) % 3
    found = clean_labels(features, labels, verified=np.arange(180) == 0, **QUICK)
    assert (found.suspects.tolist(), found.findings.action[:2].tolist()) == ([1], ["keep", "fix"])


@pytest.mark.parametrize("together", [False, True])
def test_strays_get_no_new_class(together):
    features, true, rng = clusters([100] * 4, apart=8)
    strays = rng.normal(size=(20, 32)) + 8 * np.eye(32)[10 if together else rng.integers(8, 32, 20)]
    labels = [*true, *rng.integers(0, 4, 18), -1, -1]
    found = clean_labels(np.vstack([features, strays]), labels, **QUICK)
    marked, table = rows_with(found, reason="stray"), found.findings[400:]
    assert ((marked >= 400).sum(), (marked < 400).sum() <= 12) == (20, True)
    assert (table.confidence <= 0.5).all()
    assert (table.inferred == table.given)[table.action == "exclude"].all()


def test_a_class_of_one_or_two_keeps_its_labels():
    features, true, rng = clusters([80, 80, 80, 1, 2, 3], apart=6)
    labels = true.copy()
    labels[true < 3] = spoilt(true[true < 3], rng)
    found = clean_labels(features, labels, **QUICK)
    assert sorted(found.suspects.tolist()) == np.flatnonzero(labels != true).tolist()
    assert found.findings[true == 3][["action", "reason"]].values.tolist() == [
        ["check", "rare class"]
    ]


def test_nearly_right_labels_and_a_middling_classifier_still_give_flags():
    features, true, rng = clusters([150] * 5, apart=3.0)
    labels = spoilt(true, rng, 0.03)
    found = clean_labels(features, labels, **QUICK)
    doubted = rows_with(found, action=["fix", "check"])
    assert found.warning is None
    assert (labels != true)[doubted].sum() >= 0.8 * (labels != true).sum()


def test_a_set_that_lacks_the_true_class_is_doubted():
    features, true, _ = clusters([80] * 4, apart=6)
    labels = [{c, (c + 1 + n % 3) % 4} for n, c in enumerate(true.tolist())]
    for n in range(6):
        labels[n] = {(true[n] + 1) % 4, (true[n] + 2) % 4}
    labels[6] = None
    found = clean_labels(features, labels, **QUICK)
    assert set(range(6)) <= set(rows_with(found, action="check", reason="wrong label"))
    assert len(rows_with(found, action="fix", reason="narrowed set")) > 300
    assert rows_with(found, action="fix", reason="filled blank").tolist() == [6]


def test_a_thousand_annotators_need_no_mask_each(monkeypatch, tmp_path):
    features, true, rng = clusters([60] * 4)
    entries = [
        (n, who, label)
        for n, labels in enumerate(zip(*(spoilt(true, rng, 0.2) for _ in range(3)), strict=True))
        for who, label in zip(rng.choice(1000, 3, replace=False), labels, strict=True)
    ]
    first = WeakLabels.noisy(torch.tensor(entries)[::3, 2], 4)
    monkeypatch.delattr(Votes, "mask")
    labels = WeakLabels(first.mask, first.trusted, Votes(np.array(entries), 240, 1000, 4))
    (found := clean_labels(features, labels, **QUICK)).write(tmp_path)
    assert (found.classes.numpy() == true).mean() > 0.98
    assert sum(x["votes"] for x in found.summary["annotators"]) == 720


ROW = st.tuples(st.sets(st.integers(0, 2)), st.integers(0, 5), st.booleans())


@settings(max_examples=15)
@given(st.lists(ROW, min_size=2, max_size=40), st.sampled_from([0.0, 1.0]))
def test_any_labels_give_findings_that_keep_to_the_verified_ones(rows, spread):
    labels, groups, verified = zip(({0}, 0, False), ({1}, 1, False), *rows, strict=True)
    features = spread * np.random.default_rng(0).normal(size=(len(labels), 4))
    found = clean_labels(
        features,
        [sorted("abc"[c] for c in x) for x in labels],
        class_names=list("abc"),
        groups=groups,
        verified=verified,
        folds=2,
        rounds=1,
    )
    assert found.posterior.sum(dim=1).tolist() == pytest.approx([1] * len(labels), abs=1e-4)
    assert found.findings.confidence.between(0, 1).all()
    assert not any(verified[row] for row in found.suspects)
    assert set(found.findings.action[list(verified)]) <= {"keep"}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ({"groups": [1]}, "1 entries of `group`"),
        ({"split": ["later"] * 12}, "train, val or test"),
        ({"verified": ["no"] * 12}, "True or False"),
    ],
)
def test_other_columns_are_checked(argument, message):
    with pytest.raises(ValueError, match=message):
        clean_labels(*clusters([6, 6])[:2], **argument)
