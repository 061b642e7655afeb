"""`clean_labels` and the files that it writes, from features and from images."""

import csv

import numpy as np
import pandas as pd
import pytest
import torch
from photos import make, page_data, pixels
from PIL import Image
from tiny_models import save_encoder

from benchmark.cleaning import clean_labels
from benchmark.cleaning import page as review_page

NAMES = ["<b>a", "=b", "c", "d"]
QUICK = {"folds": 2, "rounds": 1}


def table(folder):
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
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
    assert (sorted(page_data(text)["rows"]), page_data(text)["pictures"]) == ([0, 1, 4, 8, 12], {})
    assert ("&lt;b&gt;a" in text, "<b>a" in text) == (True, False)
    written = pd.read_csv(folder / "labels.csv", dtype=str, keep_default_na=False)
    written = written.set_index(written.file.astype(int).rename(None)).sort_index()
    assert list(written) == list(cleaned.findings)
    for column in ("file", "group", "reason", "action", "split"):
        assert written[column].tolist() == cleaned.findings[column].tolist()


def test_a_full_page_keeps_the_likeliest_mistakes(cleaned, tmp_path, monkeypatch):
    monkeypatch.setattr(review_page, "MOST_ROWS", 3)
    cleaned.write(tmp_path)
    assert page_data(page(tmp_path))["rows"] == cleaned.suspects[:3].tolist()
    assert "also lists the other 2." in page(tmp_path)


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
    data = page_data(page(tmp_path))
    assert (data["rows"], "5" in data["pictures"]) == ([5], True)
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
