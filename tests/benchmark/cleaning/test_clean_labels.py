"""`clean_labels` and the files that it writes, from features and from images."""

import csv
import re

import numpy as np
import pytest
import torch
from photos import make, pixels
from PIL import Image
from tiny_models import save_encoder

from benchmark.cleaning import clean_labels, review

NAMES = ["<b>a", "=b", "c", "d"]
QUICK = {"folds": 2, "rounds": 1}


def table(folder):
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def page(folder):
    return (folder / "labels.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def cleaned():
    """Rows 0, 4, 8 and 12 are wrongly labelled c, and row 1 is wrongly labelled d."""
    true = np.arange(200) % 4
    features = np.random.default_rng(0).normal(size=(200, 8)) + 12 * np.eye(8)[true]
    given = true.copy()
    given[[0, 4, 8, 12, 1]] = [2, 2, 2, 2, 3]
    return clean_labels(features, given, class_names=NAMES, **QUICK)


def test_features_give_a_table_and_a_page_without_pictures(cleaned, tmp_path):
    cleaned.write(str(folder := tmp_path / "new"))
    assert {path.name for path in folder.iterdir()} == {"labels.csv", "labels.html"}
    lines = table(folder)
    assert sorted(cleaned.suspects.tolist()) == [0, 1, 4, 8, 12]
    assert [int(x["file"]) for x in lines[:5]] == cleaned.suspects.tolist()
    by_row = sorted(lines, key=lambda x: int(x["file"]))
    assert [x["inferred"].lstrip("'") for x in by_row] == cleaned.names
    assert (by_row[1]["given"], by_row[1]["inferred"]) == ("d", "'=b")
    confidence = torch.tensor([float(x["confidence"]) for x in by_row])
    torch.testing.assert_close(confidence, cleaned.posterior.amax(dim=1), atol=1e-4, rtol=0)
    text = page(folder)
    assert (text.count("<figure>"), "<img" in text, "<b><b>a" in text) == (5, False, False)
    assert "&lt;b&gt;a" in text


def test_the_classes_share_a_full_page(cleaned, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "MOST_THUMBNAILS", 3)
    cleaned.write(tmp_path)
    assert re.findall(r"<small>\((.*)\)", page(tmp_path)) == ["the first 2 of 4", "1"]
    assert page(tmp_path).count("<figure>") == 3


@pytest.mark.parametrize("name", ["labels.csv", "labels.html", "mistakes.png"])
def test_another_file_is_never_replaced(cleaned, tmp_path, name):
    (ours := tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        cleaned.write(tmp_path)
    assert (list(tmp_path.iterdir()), ours.read_text()) == ([ours], "mine")
    ours.unlink()
    cleaned.write(tmp_path)
    cleaned.write(tmp_path)


@pytest.mark.parametrize("as_paths", [True, False])
def test_images_are_shown(tmp_path, as_paths):
    files, labels, *_ = map(list, zip(*make(tmp_path, per_class=40)[:160], strict=True))
    paths, labels[5] = [tmp_path / "photos" / file for file in files], labels[6]
    images = paths if as_paths else np.stack([pixels(path) for path in paths])
    encoder = save_encoder(tmp_path / "encoder")
    clean_labels(images, labels, encoder=encoder, side=8, **QUICK).write(tmp_path)
    assert table(tmp_path)[0]["file"] == (str(paths[5]) if as_paths else "5")
    assert page(tmp_path).count("<img") == 1
    assert pixels(tmp_path / "mistakes.png").ndim == 3


def test_files_and_text_are_read_as_a_folders_are(tmp_path):
    paths, labels = [tmp_path / f"{n}.png" for n in range(8)], ["a", "b"] * 3 + ["a+b", "?"]
    for n, path in enumerate(paths):
        Image.fromarray(np.full((8, 8), 500 * n, np.uint16)).save(path)
    options = {"encoder": save_encoder(tmp_path / "encoder"), "side": 8, **QUICK}
    options |= {"separator": "+", "missing_labels": ["?"]}
    with pytest.raises(ValueError, match="bit_depth"):
        clean_labels(paths, labels, **options)
    assert clean_labels(paths, labels, bit_depth=12, **options).class_names == ("a", "b")
