"""The calls that take images and labels as a program holds them."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cell_and_site
from hypothesis import given
from hypothesis import strategies as st
from manual import ROOT
from PIL import Image
from tiny_models import save_encoder
from torch.utils.data import TensorDataset

from benchmark.cleaning import clean_labels
from benchmark.diagnostics.method_checks import bars
from delta_core import fit, from_uint8, load_model
from delta_core.labels.given import as_weak_labels
from delta_core.training import fitting

DATA = bars()
NAMES = [DATA.class_names[true] for true in DATA.train.labels]
WRONG = [3, 50, 77, 120]
NOISY = [(true + (row in WRONG)) % 4 for row, true in enumerate(DATA.train.labels)]


@pytest.fixture(scope="module")
def model():
    sets = [{name, "top"} if row % 3 else name for row, name in enumerate(NAMES)]
    return fit(DATA.train.images, sets, class_names=DATA.class_names, resolution=8, steps=150)


def test_every_form_of_an_image_gets_the_same_logits(model, tmp_path):
    small = DATA.test.images[:2]
    large = np.pad(small.repeat(3, 2).repeat(3, 3), [(0, 0), (0, 0), (0, 0), (5, 5)])
    pictures = [Image.fromarray(one[0]) for one in large]
    pictures[0].save(path := tmp_path / "é.png")
    expected = model.predict(from_uint8(torch.from_numpy(small)))
    colour = large.transpose(0, 2, 3, 1).repeat(3, 3)
    forms = [small, large, large[:, 0], colour, torch.from_numpy(large), large / 127.5 - 1]
    for form in [*forms, pictures, [str(path), colour[1]]]:
        torch.testing.assert_close(model.predict(form), expected)
    torch.testing.assert_close(model.predict(large / 255, value_range=(0, 1)), expected)
    for one in (path, str(path), pictures[0], large[0], large[0, 0], colour[0]):
        torch.testing.assert_close(model.predict(one), expected[:1], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (DATA.test.images / 255, "value_range"),
        (DATA.test.images * 1.0, "outside"),
        (torch.from_numpy(DATA.test.images).float(), "value_range"),
        (np.full((8, 8), np.nan), "outside"),
        (np.zeros((2, 7, 8, 8), np.uint8), "channels"),
        (np.zeros(64, np.uint8), "not images"),
        (np.zeros((3, 8, 8), np.uint8), "several grey"),
        (np.zeros((4, 8, 8), np.uint8), "several grey"),
        (np.eye(8, dtype=int), "only 0 and 1"),
        ([], "no image"),
    ],
)
def test_a_wrong_shape_or_range_is_named(model, images, cause):
    with pytest.raises(ValueError, match=cause):
        model.predict(images)


def test_a_fitted_model_draws_predicts_and_is_saved(model, tmp_path):
    assert (model.predict(DATA.test.images).argmax(1).numpy() == DATA.test.labels).mean() > 0.9
    assert model.draw("low").sum(3).argmax(2).tolist() == [[4]]
    fast = model.draw(["top", "high"], sampler="ipndm", sampler_steps=8, guidance=2)
    assert fast.sum(3).argmax(2).tolist() == [[0], [2]]
    with pytest.raises(FileNotFoundError, match="finished"):
        load_model(tmp_path)
    model.save(tmp_path / "weights.safetensors")
    assert torch.equal(load_model(str(tmp_path)).draw("low"), model.draw(["low"]))
    (tmp_path / "result.json").write_text("{}")
    with pytest.raises(ValueError, match="not a run's"):
        load_model(tmp_path / "result.json")


@pytest.mark.parametrize("method", fitting.METHODS)
def test_a_dataset_trains_as_its_arrays_do(method):
    images, labels = torch.from_numpy(DATA.train.images), torch.tensor(NOISY)
    how = {"method": method, "resolution": 8, "steps": 2, "batch_size": 8}
    one, other = fit(TensorDataset(images, labels), **how), fit(images.numpy(), NOISY, **how)
    assert torch.equal(one.draw("1"), other.draw("1"))


@pytest.mark.parametrize(("profile", "kind"), [("quick", "MLP"), ("small", "DDPMpp")])
@pytest.mark.parametrize("method", fitting.METHODS)
def test_fit_has_the_benchmarks_defaults(method, profile, kind):
    typed = [f"profile={profile}", "dataset=fashion_mini", "annotation=sym40", f"method={method}"]
    cell, _ = cell_and_site(*typed)
    network, settings = cell.method.arguments.pop("network"), fitting.METHODS[method].Settings
    assert settings() == settings(**cell.method.arguments)
    ours = json.loads(
        json.dumps(asdict(fitting.SmallMLP() if kind == "MLP" else fitting.SmallUNet()))
    )
    assert ours.items() <= (network | {"steps": cell.training.steps}).items()


@given(st.lists(st.sets(st.integers(0, 3)), min_size=1).filter(any))
def test_every_form_of_labels_reads_the_same(sets):
    mask = torch.tensor([[c in row or not row for c in range(4)] for row in sets])
    names = [["abcd"[c] for c in row] or None for row in sets]
    lone = [next(iter(row), -1) if len(row) < 2 else row for row in sets]
    masks = mask, mask.int().numpy(), mask.tolist(), mask.int().tolist(), pd.DataFrame(mask.numpy())
    for form in (sets, names, lone, pd.Series(names), *masks):
        labels, _ = as_weak_labels(form, "abcd")
        assert torch.equal(labels.mask, mask)
        assert labels.doubtful.tolist() == [len(row) == 1 for row in sets]


@pytest.mark.parametrize(
    ("labels", "names", "cause"),
    [
        (["a", "c"], ["a", "b"], "'c' is not in class_names"),
        ([0, -2, 1], "ab", "index -2 is outside 0..1"),
        ([1, 2, 1], [1, 2, 3], "as text"),
        (pd.Series([None, None], dtype="Int64"), None, "no image has a label"),
        ([None, -1], "ab", "no image has a label"),
        (np.array([[0.3, 0.7]]), None, "name or number"),
        (range(1001), None, "the limit is 1,000"),
        ([-1, 1], ["neg", "pos"], "the labels are -1 and 1"),
        ({"a.png": "cat", "b.png": "dog"}, None, "must hold columns"),
        (["a", "a"], None, "at least two classes"),
        (["a", "b"], ["a", "b", " a"], "class_names has a twice"),
        ([[[0, 1]]], None, "name or number"),
        (np.eye(3), "ab", "must be 3 different names"),
        (pd.DataFrame({"ann": [0, 1, 1], "bob": [0, 1, 0]}), None, "If they are votes"),
        (np.array([[0, 0, 0], [1, 1, 1], [1, 0, 1]]), None, "If they are votes"),
        (pd.DataFrame({"class": [0, 1], "category": [1, 2]}), None, r"table\['class'\]"),
        (pd.DataFrame({"file": ["a", "b"], "kind": ["c", "d"]}), None, "no column is called"),
    ],
)
def test_wrong_labels_are_named(labels, names, cause):
    with pytest.raises(ValueError, match=cause):
        as_weak_labels(labels, names)


def test_a_class_may_be_called_as_a_heading_is_and_a_masks_row_may_be_blank():
    written = ["target", "worker", "tank", "target"]
    labels, names = as_weak_labels(pd.get_dummies(pd.Series(written)))
    assert [names[index] for index in labels.mask.int().argmax(dim=1)] == written
    for blank in (np.nan, -1):
        labels, _ = as_weak_labels(np.array([[1, 0, 0], [blank] * 3, [0, 1, 1]]))
        assert labels.mask.int().tolist() == [[1, 0, 0], [1, 1, 1], [0, 1, 1]]


def test_a_candidate_may_have_a_bar_in_its_name():
    labels, _ = as_weak_labels([["a|b", "c"], ["a", "b"]], ["a", "b", "a|b", "c"])
    assert labels.mask.int().tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]


def test_whole_numbers_are_names_unless_the_names_are_listed():
    labels, names = as_weak_labels([75, 11, 2000470, 11])
    assert (labels.mask.int().argmax(1).tolist(), names) == ([1, 0, 2, 0], ("11", "75", "2000470"))
    assert as_weak_labels(["10", "9"])[1] == ("9", "10")
    assert as_weak_labels([2, 0], "abc")[0].mask.int().argmax(1).tolist() == [2, 0]
    assert as_weak_labels([11, 75], [75, 11])[0].mask.int().argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize("blank", [None, -1, np.nan, pd.NA, "", "NA", [], 255])
@pytest.mark.parametrize("known", [[0, 1], ["a", "b"], [[1, 0], [0, 1]]])
def test_a_blank_may_stand_among_any_labels(known, blank):
    labels, _ = as_weak_labels([*known, blank], missing_labels=[255, "NA"])
    assert labels.mask.int().tolist() == [[1, 0], [0, 1], [1, 1]]


def test_a_model_remembers_its_bit_depth_and_finds_a_class_as_sample_does(tmp_path):
    eight = DATA.train.images[:8]
    paths = [tmp_path / f"{n}.png" for n in range(8)]
    for path, pixels in zip(paths, eight, strict=True):
        Image.fromarray(pixels[0].astype(np.uint16) << 6).save(path)
    how = {"resolution": 8, "steps": 1, "batch_size": 4}
    written = ["a", "b", "a/b", "?"] * 2
    deep = fit(paths, written, bit_depth=14, separator="/", missing_labels=["?"], **how)
    plain = fit(eight, ["a", "b", {"a", "b"}, None] * 2, **how)
    deep.save(tmp_path / "weights.safetensors")
    assert torch.equal(load_model(tmp_path).predict(paths), plain.predict(eight))
    assert torch.equal(deep.draw(" B", sampler_steps=2), plain.draw("b", sampler_steps=2))
    with pytest.raises(ValueError, match="'c' is not in a, b"):
        deep.draw("c")


def test_labels_are_cleaned_from_features_and_from_images(tmp_path):
    given = [DATA.class_names[label] for label in NOISY]
    features = clean_labels(DATA.train.images.reshape(160, -1), given)
    images = clean_labels(DATA.train.images, given, encoder=save_encoder(tmp_path), side=8)
    for cleaned in (features, images):
        assert (cleaned.names, sorted(cleaned.suspects.tolist())) == (NAMES, WRONG)
    with pytest.raises(ValueError, match="160 images and 159 labels"):
        clean_labels(DATA.train.images.reshape(160, -1), given[1:])


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/library.ipynb").read_bytes())["cells"]
    names = {}
    exec("\n".join("".join(x["source"]) for x in cells if x["cell_type"] == "code"), names)
    assert names["accuracy"] > 0.6
    assert names["right_after"] > names["right_before"]
