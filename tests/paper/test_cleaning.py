"""`relabel` with its own encoder and defaults, on clothes that are as awkward as people's sets."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageOps

from benchmark import relabel
from benchmark.datasets.fashion import MINI_FILE

pytestmark = pytest.mark.skipif(
    not os.environ.get("DELTA_BENCH_TEST_DINOV2"),
    reason="set DELTA_BENCH_TEST_DINOV2=1 to download DINOv2 and the generator, 230 MB",
)
TROUSER, SNEAKER, BAG = KINDS = 1, 7, 8


def clothes(kind, count, split="test"):
    mini = np.load(MINI_FILE)
    chosen = mini[f"x_{split}"][mini[f"y_{split}"] == kind][:count]
    return [Image.fromarray(x).resize((16, 16), Image.Resampling.BOX) for x in chosen]


@pytest.fixture
def findings(tmp_path, cache):
    def of(images):
        """`images` maps each file's name to its label and its picture."""
        for name, (label, image) in images.items():
            (folder := tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
            image.save(folder / name)
        assert (
            relabel.main(
                [
                    f"dataset.images={tmp_path / 'photos'}",
                    f"results_dir={tmp_path}",
                    "threads=1",
                    cache,
                ]
            )
            == 0
        )
        return pd.read_csv(next(tmp_path.glob("relabel-*/labels.csv")))

    return of


def mislabelled(versions):
    """Each of 90 subjects has its `versions`, and every tenth has a wrong label on them all."""
    return {
        f"{'wrong' if n % 10 == 0 else 'right'}{kind}-{n}{ending}": (KINDS[at - (n % 10 == 0)], one)
        for at, kind in enumerate(KINDS)
        for n, image in enumerate(clothes(kind, 30))
        for ending, one in versions(image, n).items()
    }


@pytest.mark.parametrize(
    "versions",
    [
        lambda x, _: {
            f"-{k}.png": ImageEnhance.Brightness(x).enhance(1 - k / 25) for k in range(3)
        },
        lambda x, _: {"-0.png": x, ".jpg": x, "-mirrored.png": ImageOps.mirror(x)},
        lambda x, n: {"-0.png": ImageOps.expand(x, (0, 0, 32 * (n % 10 == 5), 0))},
    ],
    ids=["several shots", "augmented copies", "object at the edge"],
)
def test_just_the_wrong_labels_are_flagged(findings, versions):
    table = findings(mislabelled(versions))
    assert set(table.file[table.given != table.inferred]) == {x for x in table.file if "wrong" in x}


@pytest.mark.parametrize("split", ["test", "train"])
def test_images_of_no_class_are_marked(findings, split):
    images = {f"bag{n}.png": (KINDS[n % 2], x) for n, x in enumerate(clothes(BAG, 6, split))}
    for kind in (TROUSER, SNEAKER):
        images |= {f"{kind}-{n}.png": (kind, x) for n, x in enumerate(clothes(kind, 50, split))}
    table = findings(images)
    is_bag = table.file.str.contains("bag")
    assert table.reason[is_bag].tolist() == ["stray"] * 6
    assert (table.action[~is_bag] != "keep").sum() <= 3
