"""Names in scripts that the pictures' font lacks."""

import warnings
from pathlib import Path

from helpers import LIGHT_EVALUATION, NARROW
from photos import make, save, text_of
from PIL import ImageDraw

from benchmark import sweep, train
from benchmark.support.lettering import drawn_names, is_drawable, names_key, with_codes

NAMES = ["ёж", "חתול", "狗", "猫"]


def test_only_the_names_that_cannot_be_drawn_become_numbers():
    assert drawn_names(NAMES) == ["ёж", "#1", "#2", "#3"]
    assert names_key(["δ", "猫"]) == "In pictures, #1 is 猫."
    assert names_key(["δ", "café"]) == ""
    assert with_codes("a\n猫") == "a\n(U+732B)"


def test_pictures_have_numbers_and_their_texts_the_key(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, text_of(make(tmp_path, names=NAMES)))
    Path("photos").rename("照片")
    written, write = [], ImageDraw.ImageDraw.text
    monkeypatch.setattr(
        ImageDraw.ImageDraw, "text", lambda *x: (written.append(x[2]), write(*x))[1]
    )
    cell = ["dataset.images=照片", "dataset.labels=labels.csv", "extractor=none", "resolution=8"]
    cell += [NARROW, *LIGHT_EVALUATION, "steps=2", cache]
    train.main(["dataset=folder", "annotation=given", "method=delta_fast", *cell])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        assert sweep.main(["+grid=own", "methods=delta_fast", *cell]) == 0
    assert "given: #3" in written
    assert all(map(is_drawable, written))
    assert Path("reports/own_samples.png").exists()
    for text in (Path("reports/own.md"), *Path("results").glob("*/labels.html")):
        assert "2 is 狗" in text.read_text(encoding="utf-8")
