"""CIFAR, its human labels and Imagenette, from small files in the official formats."""

import hashlib
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import official
import pytest
from helpers import cell_and_site
from hypothesis import given
from hypothesis import strategies as st

from benchmark import data as data_command
from benchmark.config.yaml_files import Catalogue
from benchmark.datasets import cifar
from benchmark.datasets.cifar import load_pickled_dict
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UnavailableError, UserError

TRAIN, TEST = (official.pictures(n, 10, (32, 32, 3), seed) for seed, n in enumerate([20, 10]))
TRUE = TRAIN[1]


@pytest.fixture
def machine(tmp_path, mirror):
    folders = [f"{name}_dir={tmp_path / name}" for name in ("data", "cache")]
    return [*folders, f"mirror={mirror.url}"]


@pytest.fixture
def load(machine):
    def load(name, *settings):
        annotation = "real" if name in ("cifar10n", "cifar100n", "plcifar10") else "clean"
        argv = [f"dataset={name}", f"annotation={annotation}", "method=naive", "profile=paper"]
        cell, site = cell_and_site(*argv, *machine, *settings)
        data = build_data(cell, site.data_dir, site)
        return data, build_labels(cell, data)

    return load


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    archive.unlink()


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_is_downloaded_once_and_read_in_order(load, mirror, classes):
    pins = official.write_cifar(mirror.folder, classes, TRAIN, TEST)
    for _ in range(2):
        data, _ = load(f"cifar{classes}", *pins)
    assert mirror.requests == [f"cifar-{classes}-python.tar.gz"]
    for split, (images, labels) in [(data.train, TRAIN), (data.test, TEST)]:
        assert np.array_equal(split.images.transpose(0, 2, 3, 1), images)
        assert np.array_equal(split.labels, labels)
    assert (data.num_classes, data.class_names[3]) == (classes, "class 3")


def test_torchvision_reads_the_same_from_the_same_folder(load, mirror, tmp_path, monkeypatch):
    from torchvision.datasets import Imagenette, cifar

    pins = official.write_cifar(mirror.folder, 10, TRAIN, TEST)
    unpack(mirror.folder / "cifar-10-python.tar.gz", tmp_path / "data")
    before = snapshot(tmp_path / "data")
    data, _ = load("cifar10", *pins)
    assert (snapshot(tmp_path / "data"), mirror.requests) == (before, [])
    for name, theirs in {"cifar10": cifar.CIFAR10, "cifar100": cifar.CIFAR100}.items():
        source = Catalogue().load("dataset", name)["source"]
        listed = [
            *theirs.train_list,
            *theirs.test_list,
            [theirs.meta[k] for k in ("filename", "md5")],
        ]
        assert [list(file.values()) for file in source["files"]] == listed
        assert (source["md5"], source["folder"]) == (theirs.tgz_md5, theirs.base_folder)
    archives = {size: md5 for size, (_, md5) in Imagenette._ARCHIVES.items()}
    assert Catalogue().load("dataset", "imagenette")["md5"] == archives
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)
    theirs = cifar.CIFAR10(tmp_path / "data")
    assert np.array_equal(data.train.images.transpose(0, 2, 3, 1), theirs.data)
    assert data.train.labels.tolist() == theirs.targets


def test_a_damaged_cifar_batch_is_named(load, mirror, tmp_path):
    pins = official.write_cifar(mirror.folder, 10, TRAIN, TEST)
    unpack(mirror.folder / "cifar-10-python.tar.gz", tmp_path / "data/cifar10")
    batch = tmp_path / "data/cifar10/cifar-10-batches-py/data_batch_3"
    batch.write_bytes(batch.read_bytes()[:-40])
    with pytest.raises(UserError, match=f"{batch} fails its checksum"):
        load("cifar10", *pins)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"the file: it asks for \w+\.mkdir"):
        load_pickled_dict(pickle.dumps({"data": Runs(tmp_path / "ran")}), "the file")
    assert not (tmp_path / "ran").exists()


@given(st.lists(st.integers(0, 255)), st.sampled_from([2, 3, 4, 5, "python 2"]), st.data())
def test_plain_pickles_load_whole_or_not_at_all(numbers, protocol, data):
    value = {"array": np.array(numbers, dtype=np.uint8), 7: [np.int64(n) for n in numbers]}
    old = protocol == "python 2"
    content = official.python2_pickle(value) if old else pickle.dumps(value, protocol)
    loaded = load_pickled_dict(content, "the file")
    assert loaded["array"].tolist() == loaded[7] == numbers
    with pytest.raises(UserError, match="cannot read the file"):
        load_pickled_dict(content[: data.draw(st.integers(0, len(content) - 1))], "the file")


@pytest.mark.parametrize(
    ("wrong", "variant"),
    list(enumerate(["aggregate", "random1", "random2", "random3", "worst"], 1)),
)
def test_each_cifar10n_variant(load, mirror, wrong, variant):
    pins = official.write_dataset("cifar10n", mirror.folder)
    data, labels = load("cifar10n", *pins, f"dataset.variant={variant}")
    assert labels.kinds() == {"noisy"}
    differing = labels.mask.int().argmax(1).numpy() != data.train.labels
    assert np.flatnonzero(differing).tolist() == list(range(wrong))


def test_cifar10ns_annotators_come_with_their_majority(load, mirror):
    pins = official.write_dataset("cifar10n", mirror.folder)
    data, labels = load("cifar10n", *pins, "dataset.variant=annotators")
    masks = [one.mask for one in (labels, *labels.by_annotator())]
    wrong = [int((x.int().argmax(1).numpy() != data.train.labels).sum()) for x in masks]
    assert (wrong, data.annotators) == ([1, 2, 3, 4], ("random1", "random2", "random3"))


def test_human_labels_stay_with_their_images(load, mirror):
    pins = official.write_dataset("cifar10n", mirror.folder, each=6)

    def pairs(*settings):
        data, labels = load("cifar10n", *pins, "dataset.variant=worst", *settings)
        return {
            x.tobytes(): z.tolist() for x, z in zip(data.train.images, labels.mask, strict=True)
        }

    part = pairs("dataset.train_images=50", "split=val", "dataset.val_per_class=1")
    assert len(part) == 40
    assert part.items() <= pairs().items()


def test_labels_in_another_order_are_refused(load, mirror):
    pins = official.write_cifar(mirror.folder, 10, TRAIN, TEST)
    swapped = TRUE.copy()  # the same sum and the same class counts
    swapped[[4, 9]] = TRUE[[9, 4]]
    assert TRUE[4] != TRUE[9]
    with pytest.raises(UserError, match="at 2 images, first at number 4"):
        load("cifar10n", *pins, *official.write_cifar_n(mirror.folder, 10, swapped))
    shifted = official.plcifar10_answers(np.roll(TRUE, 1))
    with pytest.raises(UserError, match="not in the images' order"):
        load("plcifar10", *pins, *official.write_plcifar10(mirror.folder, shifted))


@pytest.mark.parametrize(("variant", "offsets"), [("aggregate", [0, 1, 2, 3]), ("vaguest", [1, 2])])
def test_plcifar10s_sets(load, mirror, variant, offsets):
    pins = official.write_dataset("plcifar10", mirror.folder)
    data, labels = load("plcifar10", *pins, f"dataset.variant={variant}")
    assert labels.kinds() == {"ambiguous"}
    for true, row in zip(data.train.labels, labels.mask, strict=True):
        assert set(np.flatnonzero(row)) == {(true + offset) % 10 for offset in offsets}


@pytest.mark.parametrize(
    ("change", "message"),
    [({20: [[1]]}, "exactly the images"), ({3: [[10]]}, "image 3"), ({3: [[]]}, "image 3")],
)
def test_a_plcifar10_file_that_does_not_fit(load, mirror, change, message):
    pins = official.write_cifar(mirror.folder, 10, TRAIN, TEST)
    pins += official.write_plcifar10(mirror.folder, official.plcifar10_answers(TRUE) | change)
    with pytest.raises(UserError, match=message):
        load("plcifar10", *pins)


def test_the_blob_id_is_gits():
    assert cifar.git_blob_id(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


@pytest.mark.parametrize(
    ("name", "variant", "wrong"),
    [
        *[("cifar10n", "aggregate", 4505), ("cifar10n", "worst", 20104)],
        *[("cifar10n", f"random{n}", wrong) for n, wrong in enumerate([8617, 9061, 8820], 1)],
        ("cifar100n", "fine", 20100),
    ],
)
def test_the_real_cifar_n_files(name, variant, wrong, machine, monkeypatch, capsys):
    """Blank images stand in for CIFAR's, under labels that match its published checksum."""
    folder = Path(os.environ.get("DELTA_BENCH_CIFAR_N_DIR", "no folder"))
    file = folder / Catalogue().load("dataset", name)["labels_file"]["name"]
    if not file.is_file():
        pytest.skip(f"set DELTA_BENCH_CIFAR_N_DIR to a folder with the real {file.name}")
    true = cifar._read_pt(file)["clean_label"]
    digests = {"cifar10n": "2b7cd2f244873176", "cifar100n": "9f11b9f97aad759b"}
    assert hashlib.sha256(bytes(true.tolist())).hexdigest().startswith(digests[name])
    blank = Split(np.zeros((50_000, 3, 1, 1), np.uint8), true)
    images = ImageSet(blank, blank, tuple(map(str, range(true.max() + 1))))
    monkeypatch.setattr(cifar, "load_cifar", lambda *_, site: images)
    argv = [f"dataset={name}", f"dataset.variant={variant}", *machine, f"data_dir={folder}"]
    assert data_command.main(argv) == 0
    assert f"noise rate {wrong / 500:.2f}% ({wrong:,} lack" in capsys.readouterr().out


def test_imagenette_from_its_archive_or_its_folder(load, mirror, tmp_path, caplog):
    pins = official.write_imagenette(mirror.folder, each=3)
    data, _ = load("imagenette", *pins)
    assert (data.train.images.shape, data.class_names[3]) == ((30, 3, 64, 64), "chain saw")
    assert data.test.labels.tolist() == list(range(10))
    by_class = data.train.images.reshape(10, 3, 3, -1).astype(int)
    wanted = np.array([[[25 * c, 40 * n, 0] for n in range(2)] for c in range(10)])
    assert np.abs(by_class[:, :2].mean(-1) - wanted).max() < 4  # so no white margin is left
    assert (by_class[:, 2] == by_class[:, 2, :1]).all()

    unpack(tmp_path / "data/imagenette2-160.tgz", tmp_path / "data")
    for stray in ("._n01440764_0.JPEG", ".DS_Store", "Thumbs.db"):
        (tmp_path / "data/imagenette2-160/train/n01440764" / stray).write_bytes(b"\0")
    before = snapshot(tmp_path / "data")
    with caplog.at_level("INFO"):
        assert {load("imagenette", *pins)[0].sha256() for _ in range(2)} == {data.sha256()}
    assert caplog.text.count("Converting") == 1
    assert (snapshot(tmp_path / "data"), len(mirror.requests)) == (before, 1)


def test_a_damaged_or_missing_imagenette_photo_is_named(load, mirror, tmp_path):
    pins = official.write_imagenette(mirror.folder, each=2)
    unpack(mirror.folder / "imagenette2-160.tgz", tmp_path / "data")
    load("imagenette", *pins)
    photo = tmp_path / "data/imagenette2-160/train/n03000684/n03000684_1.JPEG"
    photo.write_bytes(photo.read_bytes()[:-200])
    with pytest.raises(UserError, match=f"{photo} is damaged"):
        load("imagenette", *pins)
    photo.unlink()
    with pytest.raises(UserError, match=f"{photo.parent} has 1 images, and should have 2"):
        load("imagenette", *pins)
    shutil.move(tmp_path / "data/imagenette2-160", tmp_path / "data/imagenette2")
    with pytest.raises(UnavailableError, match=r"the copy that you have with dataset\.size=full"):
        load("imagenette", *pins)


def test_the_data_command_summarises(mirror, machine, capsys):
    pins = official.write_dataset("plcifar10", mirror.folder)
    assert data_command.main(["dataset=plcifar10", "dataset.variant=vaguest", *machine, *pins]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "PLCIFAR10 vaguest"
    assert lines[2].endswith("noise rate 100.00% (20 lack the true class), mean set size 2.00")
    assert "class 7 2 1 4" in lines
    assert data_command.main(["dataset=fashion_mini", "annotation=labels1", *machine]) == 0
    assert "on 100 images: noise rate 0.00%" in capsys.readouterr().out


def test_the_data_command_names_every_file_that_it_cannot_get(machine, capsys):
    assert data_command.main(machine) == 2
    errors = capsys.readouterr().err
    for name in [
        "cifar-10-python",
        "cifar-100-python",
        "imagenette2-160",
        "_human.pt",
        "plcifar10",
    ]:
        assert name in errors


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("cifar10n", "dataset.variant=worse", "Did you mean worst"),
        ("plcifar10", "dataset.variant=union", "aggregate, vaguest"),
        ("imagenette", "dataset.size=160", "one word"),
        ("cifar10", "dataset.train_images=21", "between 1 and 20"),
        ("cifar100", "annotation=asym40", "flips must list"),
    ],
)
def test_a_bad_setting_is_explained(load, mirror, name, setting, message):
    with pytest.raises(UserError, match=message):
        load(name, *official.write_dataset(name, mirror.folder), setting)
