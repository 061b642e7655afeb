"""Datasets and tables of other libraries, as the images, features and labels of a call."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from benchmark.cleaning import clean_labels
from delta_core import fit
from delta_core.data.containers import as_features, taken_apart
from delta_core.data.images import prepare
from delta_core.labels.given import as_weak_labels

SHADES = {"cat": 40, "dog": 80, "fox": 120, "2": 160, "10": 200}


def folder_of(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
        for number in range(2):
            Image.new("L", (8, 8), SHADES[name]).save(root / name / f"{number}.png")
    return ImageFolder(root)


def shades_and_names(data, labels=None, class_names=None):
    images, labels, class_names = taken_apart(data, labels, class_names)
    shades = prepare(images, 4)[:, 0, 0, 0].tolist()
    weak, names = as_weak_labels(labels, class_names)
    return shades, [names[index] for index in weak.mask.int().argmax(dim=1)]


def is_rightly_named(*arguments):
    shades, names = shades_and_names(*arguments)
    return len(set(shades)) > 1 and shades == [SHADES[name] for name in names]


def test_each_part_of_a_dataset_keeps_its_own_class_names(tmp_path):
    one, other = (
        folder_of(tmp_path / "a", "cat", "dog"),
        folder_of(tmp_path / "b", "10", "2", "dog"),
    )
    both = ConcatDataset([one, Subset(other, [5, 0, 2])])
    for data in (other, Subset(one, torch.tensor([3, 0])), both, Subset(both, [-1, 0, 4, 5])):
        assert is_rightly_named(data)
    assert is_rightly_named(one, None, ["dog", "cat"])
    assert shades_and_names(one, None, ["x", "y"])[1] == list("xxyy")
    assert shades_and_names(Subset(one, [0, 2]), [1, 0])[1] == ["dog", "cat"]
    with pytest.raises(ValueError, match="only some"):
        fit(ConcatDataset([one, TensorDataset(torch.zeros(1, 8, 8), torch.zeros(1))]))


def test_rows_tables_and_hugging_faces_datasets_hold_images_and_labels(tmp_path):
    from datasets import ClassLabel, Dataset

    found = folder_of(tmp_path, "cat", "dog", "fox")
    paths, pictures = [path for path, _ in found.samples], [image for image, _ in found]
    names = [found.classes[index] for index in found.targets]
    numbered = Dataset.from_dict({"img": pictures, "label": [2 - x for x in found.targets]})
    hub = numbered.cast_column("label", ClassLabel(names=found.classes[::-1]))
    for arguments in [
        [hub],
        [hub["img"], hub["label"]],
        [hub.rename_column("label", "fine_label")],
        [hub.with_format("torch")],
        [hub.with_format("numpy")],
        [hub.with_format("pandas")],
        [hub.with_transform(lambda x: {"pixel_values": x["img"], "label": x["label"]})],
        [hub.to_iterable_dataset()],
        [Subset(hub, [5, 0])],
        [found, None, np.array(found.classes)],
        [pd.DataFrame({"path": paths, "class": names, "weight": 0.5})],
        [{"image": pictures, "label": names}],
        [list(zip(paths, names, strict=True))],
        [[{"file": path, "label": name} for path, name in zip(paths, names, strict=True)]],
        [({"image": x, "label": name} for x, name in zip(pictures, names, strict=True))],
    ]:
        assert is_rightly_named(*arguments)
    with pytest.raises(ValueError, match="no column is called `label`"):
        shades_and_names({"image": pictures, "width": range(6)})
    assert as_features(hub, None)[0] is as_features(found, None)[0] is None
    assert fit(numbered, resolution=4, steps=1, batch_size=2).class_names == ("0", "1", "2")


def test_features_may_be_in_any_container_and_never_hold_the_label():
    true = np.arange(90) % 3
    rows = (np.random.default_rng(0).normal(size=(90, 8)) + 6 * np.eye(8)[true]).astype("float32")
    given = np.array([11, 44, 75])[(true + (np.arange(90) < 4)) % 3]
    table = pd.DataFrame(rows).assign(label=given, file=[f"{n}.png" for n in range(90)])
    leaky = pd.DataFrame(rows).assign(y=given, annotator_1=true, group=true)
    forms = [leaky, pd.DataFrame(rows), rows.tolist(), list(rows), list(torch.tensor(rows)), table]
    for form in [*forms, pd.Series(list(rows)), pd.DataFrame({"embedding": list(rows)})]:
        assert np.array_equal(as_features(form, given)[0], rows)
    cleaned = clean_labels(table, rounds=1)
    assert (cleaned.class_names, sorted(cleaned.suspects)) == (("11", "44", "75"), [0, 1, 2, 3])
    with pytest.raises(ValueError, match="the column colour must be numbers"):
        clean_labels(table.assign(colour="red"))
