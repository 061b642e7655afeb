"""A folder whose converted images stay on disk."""

import os
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from photos import make, read, text_of
from PIL import Image

from benchmark.config.settings import Evaluation
from benchmark.datasets.importing import conversion, dataset
from benchmark.datasets.importing.array_file import ArrayFile
from benchmark.errors import UserError
from delta_core.data import datasets


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr(conversion, "MOST_BYTES_IN_MEMORY", 0)


@pytest.mark.parametrize("colour", [False, True])
def test_on_disk_a_set_has_the_pixels_and_the_id_that_it_has_in_memory(tmp_path, on_disk, colour):
    rows = make(tmp_path)
    if colour:
        Image.new("RGB", (8, 8), "red").save(tmp_path / "photos" / rows[-1][0])
    (tmp_path / "photos" / rows[3][0]).write_bytes(b"damaged")
    whole = read(tmp_path, text_of(rows), check_all=True)
    for _ in ("converted", "cached"):
        found = read(tmp_path, text_of(rows), tmp_path / "cache", check_all=True)
        assert isinstance(found.images.source, ArrayFile)
        assert found.images.shape == (len(rows) - 1, 3 if colour else 1, 8, 8)
        assert np.array_equal(found.images[:], whole.images)
        assert found.sha256 == whole.sha256
    assert not list(tmp_path.glob("cache/converted/.*"))


def test_memory_does_not_grow_with_the_pixels(tmp_path, on_disk, monkeypatch):
    monkeypatch.setattr(datasets.in_parts, "__defaults__", (256, 2**20))
    rows = make(tmp_path, per_class=40)
    tracemalloc.start()
    found = read(tmp_path, text_of(rows), tmp_path / "cache", side=512)
    assert found.sha256
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < len(rows) * 512**2  # That is a third of the array that it converts into.


def test_a_file_that_was_cut_short_is_made_again(tmp_path, on_disk):
    table = text_of(make(tmp_path))
    first = read(tmp_path, table, tmp_path / "cache").sha256
    (path,) = tmp_path.glob("cache/converted/*.images.npy")
    path.write_bytes(path.read_bytes()[:-10])
    assert read(tmp_path, table, tmp_path / "cache").sha256 == first


def test_a_folder_that_keeps_changing_leaves_two_copies(tmp_path, on_disk):
    rows = make(tmp_path)
    read(tmp_path, text_of(rows), tmp_path / "cache", side=16)
    for count in range(4):
        os.utime(tmp_path / "photos" / rows[0][0], (count, count))
        read(tmp_path, text_of(rows), tmp_path / "cache")
    assert sorted(np.load(x).shape[-1] for x in tmp_path.glob("cache/*/*.images.npy")) == [8, 8, 16]
    assert len(list(tmp_path.glob("cache/*/*.faults.npy"))) == 3


def test_a_disk_without_room_is_refused_before_any_work(tmp_path, on_disk, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    monkeypatch.setattr(conversion, "_convert", lambda *_: pytest.fail("decoded"))
    with pytest.raises(UserError, match="name another cache_dir"):
        read(tmp_path, text_of(make(tmp_path)), tmp_path / "cache")


def test_a_set_too_large_to_hash_still_changes_its_id_with_a_pixel(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MOST_BYTES_HASHED", 0)
    rows = make(tmp_path)
    first = read(tmp_path, text_of(rows)).sha256
    with Image.open(path := tmp_path / "photos" / rows[0][0]) as image:
        image.putpixel((0, 0), 255)
        image.save(path)
    assert read(tmp_path, text_of(rows)).sha256 != first


def test_by_default_only_as_many_samples_are_drawn_as_fit():
    usual = Evaluation(None, 3, 18, 16, 6.4)
    assert usual.samples_for(50_000, 10, 3 * 32**2) == 5000
    assert usual.samples_for(150_000, 10, 3 * 256**2) == 136
