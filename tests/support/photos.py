"""A small folder of images and its table, as a tidy user would have them."""

import json
import re

import numpy as np
from PIL import Image

from benchmark.datasets.importing.dataset import Source, collect
from benchmark.diagnostics.method_checks import bars

NAMES = ["bird", "caf\u00e9", "cat", "dog"]
HEADER = ["file", "label", "split", "true_label"]


def make(folder, per_class=6, names=NAMES, sub_folders=False):
    """Writes folder/photos, and returns the table's rows. Every label is single and right."""
    data, rows = bars(per_class=per_class), []
    for split, part in {"train": data.train, "test": data.test[:8]}.items():
        for number, (pixels, label) in enumerate(zip(part.images, part.labels, strict=True)):
            file = f"{split}/{f'{names[label]}/' if sub_folders else ''}{split}{number:03d}.png"
            (path := folder / "photos" / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[0]).save(path)
            rows.append([file, names[label], split, names[label]])
    return rows


def mixed(rows):
    """With a wrong label, a candidate set and a blank."""
    rows[0][1], rows[1][1], rows[2][1] = rows[3][1], f"{rows[1][1]}|{rows[2][1]}", ""
    return rows


def text_of(rows, header=HEADER, delimiter=","):
    return "".join(delimiter.join(row[: len(header)]) + "\n" for row in [header, *rows])


def save(folder, content):
    (path := folder / "labels.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return path


def read(folder, content=None, cache_dir=None, **settings):
    table = None if content is None else save(folder, content)
    return collect(Source(folder / "photos", table, **{"side": 8} | settings), cache_dir)


def page_data(page):
    """What the review page's script is given."""
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def scene(seed, size=(80, 60), tint=(0, 0, 0)):
    """A picture of its own, with shapes, sharp edges and a colour that may stand for its class."""
    rng = np.random.default_rng(seed)
    shapes, tiles = (
        np.asarray(Image.fromarray(rng.integers(0, most, grid, np.uint8)).resize(size, how))
        for most, grid, how in ((90, (4, 4), Image.BICUBIC), (40, (9, 12), Image.NEAREST))
    )
    return Image.fromarray(((shapes + tiles)[..., None] + np.array(tint)).astype(np.uint8))
