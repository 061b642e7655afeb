"""The library and the commands make the same of the same labels and the same image files."""

import shutil
import struct
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from manual import ROOT
from PIL import Image

from benchmark.datasets.importing.images import Listing, decode_images, decode_images_cached
from benchmark.datasets.importing.label_table import TableOptions
from benchmark.datasets.importing.labels import read_entries
from benchmark.datasets.importing.problems import Findings
from benchmark.errors import UserError
from delta_core.data import decoding
from delta_core.data.images import prepare
from delta_core.labels.given import as_weak_labels

MOST_ROWS = 8
NAMES = ["cat", "Cat", " dog ", "sea lion", "caf\u00e9", "cafe\u0301", "10", "9", "09", "2.0", "-1"]
BLANKS = [None, "", "NA", "nan", "unlabeled", "?"]
WRITTEN = ["cat|dog", "cat;dog", "cat, dog", "9 10", "['cat', 'dog']", "[0, 0, 1]", "[0.5, 0.5]"]
LABELS = st.sampled_from([*NAMES, *BLANKS, *WRITTEN, "#REF!"])
OPTIONS = st.fixed_dictionaries(
    {
        "class_names": st.sampled_from([None, None, ("dog", "cat", "NA"), ("cat", "Cat", "dog")]),
        "separator": st.sampled_from([None, None, "none", "space", ";"]),
        "missing_labels": st.sampled_from([(), ("?", "-1")]),
    }
)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for number in range(MOST_ROWS):
        (folder / f"{number}.png").touch()
    listing = Listing(folder)

    def read(table, **options):
        """Return the mask and the names, or None if the table is refused."""
        table.assign(file=listing.images[: len(table)]).to_csv(path := folder / "labels.csv")
        try:
            findings = Findings("table")
            entries, names = read_entries(listing, path, TableOptions(**options), findings)
            findings.stop_if_any()
        except UserError:
            return None
        if len(names) < 2 or not any(entry.given for entry in entries):
            return None
        return [[c in x.given or not x.given for c in range(len(names))] for x in entries], names

    return read


def in_the_library(labels, **options):
    try:
        with warnings.catch_warnings(action="ignore"):
            weak, names = as_weak_labels(labels, **options)
    except ValueError:
        return None
    return weak.mask.tolist(), names


@given(st.lists(LABELS, min_size=1, max_size=MOST_ROWS), OPTIONS)
@example(["cat", "dog", "cat|dog", "cat;dog", "['cat', 'dog']", "NA"], {})
def test_a_list_of_text_reads_as_its_table_does(imported, labels, options):
    table = pd.DataFrame({"label": labels})
    expected = imported(table, **options)
    for form in (labels, table["label"], table):
        assert in_the_library(form, **options) == expected


@given(st.lists(LABELS | st.lists(st.sampled_from(NAMES)), min_size=1, max_size=MOST_ROWS))
def test_lists_of_candidates_read_as_their_table_does(imported, labels):
    # Text is one-hot only if all of a table's lists are, but real lists take no part in that guess.
    labels = [x for x in labels if x not in ("[0, 0, 1]", "[0.5, 0.5]")] or [None]
    assert in_the_library(labels) == imported(pd.DataFrame({"label": labels}))


def test_one_hot_columns_are_classes_by_their_headings(imported):
    table = pd.DataFrame({"dog": [1, 0, 1, 0], "cat": [0, 1, 1, 0]})
    assert in_the_library(table) == imported(table)
    assert in_the_library(table)[1] == ("cat", "dog")
    assert in_the_library(table, class_names=["x", "y"])[0][0] == [True, False]


def test_a_guess_is_a_warning_that_names_the_argument():
    with pytest.warns(UserWarning, match="write separator='none': a;b") as caught:
        labels, names = as_weak_labels(["a", "b", "c", "a;b"])
    assert (len(caught), names, labels.mask[3].tolist()) == (1, tuple("abc"), [True, True, False])
    with warnings.catch_warnings(action="error"):
        assert as_weak_labels(["a", "b", "a;b"], separator="none")[1] == ("a", "a;b", "b")
        assert as_weak_labels(["a", "b", "a|b", {"a"}, None])[1] == ("a", "b")


def noise(*shape, most=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, most, shape).astype(dtype)


def saved(pixels, kind, mode=None, turn=1):
    def write(path):
        image = Image.fromarray(pixels).convert(mode) if mode else Image.fromarray(pixels)
        (exif := Image.Exif())[0x0112] = turn
        image.save(path, kind, exif=exif.tobytes())

    return write


def colour_in_12_bits(path):
    """Pillow cannot write 16 bits of colour."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.tobytes() for row in noise(8, 8, 3, most=4096, dtype=">u2"))
    parts = b"IHDR" + struct.pack(">IIBBxxx", 8, 8, 16, 2), b"IDAT" + zlib.compress(rows), b"IEND"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))


def cut_short(path):
    saved(noise(12, 20, 3), "PNG")(path)
    path.write_bytes(path.read_bytes()[:200])


FILES = {
    "heic": lambda path: shutil.copy(ROOT / "tests/support/turned.heic", path),
    "turned tiff": saved(noise(12, 20), "TIFF", turn=6),
    "cmyk": saved(noise(12, 20, 3), "JPEG", "CMYK", turn=3),
    "transparent gif": saved(noise(12, 20, 4), "GIF"),
    "one bit": saved(noise(12, 20), "PNG", "1"),
    "12 bits": saved(noise(12, 20, most=4096, dtype=np.uint16), "PNG"),
    "12 bits of colour": colour_in_12_bits,
    "16 bits": saved(noise(12, 20, most=65536, dtype=np.uint16), "TIFF"),
    "floats": saved(noise(12, 20, dtype=np.float32), "TIFF"),
    "cut short": cut_short,
}
UNOPENABLE = {
    "another format": saved(noise(12, 20, 3), "TGA"),
    "empty": lambda path: path.touch(),
    "missing": lambda path: None,
    "too large": saved(noise(40, 40), "PNG"),
}


@pytest.mark.parametrize("bit_depth", [None, 12])
@pytest.mark.parametrize("kind", FILES | UNOPENABLE)
def test_a_file_gives_the_same_pixels_or_the_same_complaint(tmp_path, monkeypatch, kind, bit_depth):
    (FILES | UNOPENABLE)[kind](path := tmp_path / "image")
    if kind == "too large":
        monkeypatch.setattr(decoding, "MOST_PIXELS", 1000)
    try:
        made = decode_images_cached(tmp_path, [path.name], 8, None, bit_depth)
        expected = made.faults.get(0) or made.images.tolist()
    except UserError as error:
        assert "dataset.bit_depth=12" in str(error)  # noqa: PT017
        expected = str(error).removeprefix(f"in {tmp_path}, ").replace("dataset.", "")

    def prepared(image, name):
        try:
            return prepare(image, 8, bit_depth=bit_depth).tolist()
        except ValueError as error:
            return str(error).removeprefix(f"{name} ")

    assert prepared(path, path) == expected
    if kind in FILES:
        with Image.open(path) as opened:
            assert prepared([opened], "image 0") == expected


@given(
    st.sampled_from(["L", "RGB", "RGBA", "P", "I;16"]),
    st.tuples(st.integers(4, 40), st.integers(4, 40)),
    st.sampled_from([1, 3]),
    st.integers(1, 8),
)
def test_an_image_is_prepared_as_the_importer_does(tmp_path_factory, mode, size, channels, turn):
    pixels, path = noise(*size, 4), tmp_path_factory.getbasetemp() / "prepared.png"
    how = (pixels[..., 0] * np.uint16(257), "PNG") if ";" in mode else (pixels, "PNG", mode)
    saved(*how, turn=turn)(path)
    made = decoding.with_channels(decode_images(path.parent, [path.name], 8).images, channels)
    assert prepare(path, 8, channels).tolist() == made.tolist()


def test_an_array_of_16_bits_takes_a_depth_as_its_file_does():
    pixels = noise(1, 3, 8, 8, most=4096, dtype=np.uint16)
    assert np.array_equal(prepare(pixels, 8, bit_depth=12), pixels >> 4)
    with pytest.raises(ValueError, match="from 8 to 16"):
        prepare(pixels, 8, bit_depth=32)
    with pytest.warns(UserWarning, match="nearly black"):
        prepare(pixels, 8, bit_depth=16)
