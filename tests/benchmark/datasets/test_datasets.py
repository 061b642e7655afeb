import gzip
import hashlib
import struct

import numpy as np
import pytest
from helpers import cell_and_site

from benchmark.config.yaml_files import Catalogue
from benchmark.datasets import fashion
from benchmark.datasets.loading import build_data
from benchmark.errors import UserError

IMAGES = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype(np.uint8)
IDX = {
    "images": struct.pack(">4I", 2051, 3, 28, 28) + IMAGES.tobytes(),
    "labels": struct.pack(">2I", 2049, 3) + bytes([9, 0, 3]),
}
FILES = [
    {"name": name, "packed_md5": "", "unpacked_sha256": hashlib.sha256(content).hexdigest()}
    for name, content in IDX.items()
] * 2
DEBIAN_DIR = fashion.DEBIAN_DIR


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch, mirror):
    """An empty folder in place of the download site."""
    monkeypatch.setattr(fashion, "URL", f"{mirror.url}/")
    monkeypatch.setattr(fashion, "DEBIAN_DIR", tmp_path / "debian")
    return mirror.folder


def put(folder, packed=True):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in IDX.items():
        path = folder / (f"{name}.gz" if packed else name)
        path.write_bytes(gzip.compress(content) if packed else content)


def mini(*settings):
    cell, site = cell_and_site("annotation=clean", "method=edm", *settings)
    return build_data(cell, site.data_dir)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("where", ["data", "data/fashion_mnist", "data/FashionMNIST/raw", "debian"])
def test_files_are_used_where_they_lie(tmp_path, where, packed):
    put(tmp_path / where, packed)
    data = fashion.load_fashion_mnist(tmp_path / "data", FILES)
    assert np.array_equal(data.train.images[:, 0], IMAGES)
    assert data.test.labels.tolist() == [9, 0, 3]


def test_a_download_is_checked_and_kept(tmp_path, served):
    with pytest.raises(UserError, match=r"cannot download .*images\.gz.*\nPut that file in"):
        fashion.load_fashion_mnist(tmp_path / "data", FILES)
    (served / "images.gz").write_bytes(b"<html>Please log in</html>")
    with pytest.raises(UserError, match="fails its checksum"):
        fashion.load_fashion_mnist(tmp_path / "data", FILES)
    assert not [path for path in tmp_path.glob("data/*/*") if path.suffix != ".lock"]
    put(served)
    assert len(fashion.load_fashion_mnist(tmp_path / "data", FILES).train) == 3
    kept = sorted(path.name for path in (tmp_path / "data/fashion_mnist").glob("[!.]*"))
    assert kept == ["images.gz", "labels.gz"]


@pytest.mark.parametrize("content", [b"", gzip.compress(IDX["images"])[:-9], IDX["labels"]])
def test_a_wrong_file_is_named(tmp_path, content):
    put(tmp_path)
    (tmp_path / "images.gz").write_bytes(content)
    with pytest.raises(UserError, match=r"images\.gz fails its checksum"):
        fashion.load_fashion_mnist(tmp_path, FILES)


def test_fashion_mini_is_balanced_and_begins_as_fashion_mnist_does():
    data = mini("resolution=28")
    assert np.bincount(data.train.labels).tolist() == [1000] * 10
    assert np.bincount(data.test.labels).tolist() == [200] * 10
    assert data.train.labels[:10].tolist() == [9, 0, 0, 3, 0, 2, 7, 2, 5, 5]
    assert data.test.labels[:10].tolist() == [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]
    means = data.train.images.reshape(-1, 1, 14, 2, 14, 2).mean(axis=(3, 5))
    assert np.abs(mini().train.images - means).max() <= 1
    with pytest.raises(UserError, match="checksum"):
        mini("dataset.sha256=other")


@pytest.mark.skipif(not DEBIAN_DIR.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mini_is_cut_from_the_real_files():
    files = Catalogue().load("dataset", "fashion_mnist")["files"]
    full, cut = fashion.load_fashion_mnist(DEBIAN_DIR, files), mini("resolution=28")
    assert (len(full.train), len(full.test)) == (60_000, 10_000)
    assert full.train[full.train.first_of_each_class(1000)].sha256() == cut.train.sha256()
    assert full.test[full.test.first_of_each_class(200)].sha256() == cut.test.sha256()


def test_split_val_moves_training_images_out_and_drops_the_test_set():
    def images(split):
        return {image.tobytes() for image in split.images}

    whole, held = mini("resolution=28"), mini("resolution=28", "split=val")
    assert np.bincount(held.test.labels).tolist() == [200] * 10
    assert len((images(held.train) | images(held.test)) ^ images(whole.train)) == 0
    assert len(images(held.train) & images(held.test)) == 0
