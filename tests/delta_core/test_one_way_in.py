"""The library and the commands make the same of the same labels and the same image files."""

import shutil
import struct
import sys
import warnings
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from manual import ROOT
from PIL import Image

from benchmark.datasets.importing.conversion import decode_images, decode_images_cached
from benchmark.datasets.importing.images import Listing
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

    def read(table, save=pd.DataFrame.to_csv, **options):
        """Return the mask and the names, or None if the table is refused."""
        save(table.assign(file=listing.images[: len(table)]), path := folder / "labels.xlsx")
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


def hugging_face(**columns):
    from datasets import Dataset

    return Dataset.from_dict(columns)


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "objects": lambda x: np.array(x, object),
    "numpy": lambda x: np.array([np.nan if one is None else one for one in x]),
    "series": pd.Series,
    "nullable": lambda x: pd.Series(x).convert_dtypes(),
    "pd.NA": lambda x: [pd.NA if one is None else one for one in x],
    "categories": pd.Categorical,
    "frame": lambda x: pd.DataFrame({"id": range(len(x)), "label": x}),
    "records": lambda x: [{"label": one, "note": "-"} for one in x],
    "arrow": pa.array,
    "arrow table": lambda x: pa.table({"class": x}),
    "hugging face": lambda x: hugging_face(label=x),
    "its column": lambda x: hugging_face(label=x)["label"],
}
SAVERS = {
    "csv": lambda x, path: x.to_csv(path),
    "xlsx": lambda x, path: x.to_excel(path, engine="openpyxl"),
    "parquet": lambda x, path: x.to_parquet(path),
    "json": lambda x, path: x.to_json(path, orient="records"),
    "list": lambda x, path: x[["file", "label"]].to_csv(path, sep="\t", header=False, index=False),
    "edm": lambda x, path: path.write_text(
        f'{{"labels": {x[["file", "label"]].to_json(orient="values")}}}'
    ),
}
POOLS = [
    [0, 1, 2],
    [11, 44, 75, 2000100],
    [-1, 1],
    [-1, 0, 1, 2],
    [-2, -1, 0],
    ["a", "b", "\u732b"],
]


@given(
    st.sampled_from(POOLS).flatmap(
        lambda x: st.lists(st.sampled_from([*x, None]), max_size=4).map(x.__add__)
    )
)
def test_the_same_labels_read_alike_from_any_container_or_file(imported, labels):
    is_blank = {None, -1} if 2 in labels else {None}
    names = sorted(set(labels) - is_blank)
    expected = [[x in is_blank or x == name for name in names] for x in labels]
    expected = expected, tuple(map(str, names))
    for kind, container in CONTAINERS.items():
        assert in_the_library(container(labels)) == expected, kind
    for kind, save in SAVERS.items():
        assert imported(pd.DataFrame({"label": labels}), save) == expected, kind


@given(st.lists(st.tuples(*[st.sampled_from([0, 1])] * 3), max_size=MOST_ROWS - 3))
def test_annotators_who_say_0_or_1_are_votes(imported, rows):
    rows = [(0, 0, 0), (1, 1, 1), (0, 1, 1), *rows]
    table = pd.DataFrame(rows).add_prefix("annotator_")
    expected = [[sum(row) < 2, sum(row) > 1] for row in rows], ("0", "1")
    assert in_the_library(table) == imported(table) == expected
    assert as_weak_labels(table)[0].votes.entries[:, 2].tolist() == np.ravel(rows).tolist()


def test_a_blank_that_is_guessed_is_said():
    with pytest.warns(UserWarning, match="If it is a class, list it in class_names: -1"):
        assert as_weak_labels([-1, 0, 1])[1] == ("0", "1")
    assert as_weak_labels([-1, 0, 1], [-1, 0, 1])[0].labelled.all()
    padded = np.array([["a", "b"], ["c", np.nan]]), [[0, 1], [2, -1]]
    assert [in_the_library(x)[0] for x in padded] == [[[1, 1, 0], [0, 0, 1]]] * 2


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
            return prepare(image, 8, decoder=decoding.Decoder(bit_depth)).tolist()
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
    how = (pixels[..., 0] * np.uint16(128) + 2**15, "PNG") if ";" in mode else (pixels, "PNG", mode)
    saved(*how, turn=turn)(path)
    made = decoding.with_channels(decode_images(path.parent, [path.name], 8).images, channels)
    assert prepare(path, 8, channels).tolist() == made.tolist()


@pytest.mark.parametrize("hot", [False, True])
@pytest.mark.parametrize("depth", range(8, 17))
def test_any_depth_is_right_or_asked_for_even_with_a_hot_pixel(depth, hot):
    eight = noise(16, 16)
    deep = eight.astype(np.uint16) << (depth - 8)
    if hot:
        deep[3, 3], eight[3, 3], deep[:, 9], eight[:, 9] = 65535, 255, 65535, 255
    image, decoder = Image.fromarray(deep), decoding.Decoder(None if depth == 16 else depth)
    assert np.array_equal(prepare(image, 16, decoder=decoder)[0, 0], eight)
    assert decoder.depth_used == depth
    if depth < 16:
        with pytest.raises(ValueError, match=f"bit_depth=({depth}|{depth + 1})$"):
            prepare(image, 16)


def test_a_small_bright_spot_is_no_hot_pixel():
    pixels = noise(200, 200, most=300, dtype=np.uint16)
    pixels[:3, :3] = 60_000
    assert prepare(Image.fromarray(pixels), 200).max() == 60_000 >> 8


def test_only_a_heic_file_loads_its_decoder(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    saved(noise(8, 8), "PNG")(tmp_path / "plain")
    assert prepare(tmp_path / "plain", 8).shape == (1, 1, 8, 8)
    with pytest.raises(ValueError, match="not a whole image") as refused:
        prepare(ROOT / "tests/support/turned.heic", 8)
    assert isinstance(refused.value.__cause__.__cause__, ImportError)


def test_an_array_of_16_bits_takes_a_depth_as_its_file_does():
    pixels = noise(1, 3, 8, 8, most=4096, dtype=np.uint16)
    assert np.array_equal(prepare(pixels, 8, decoder=decoding.Decoder(12)), pixels >> 4)
    with pytest.raises(ValueError, match="from 8 to 16"):
        prepare(pixels, 8, decoder=decoding.Decoder(32))
    with pytest.warns(UserWarning, match="nearly black"):
        prepare(pixels, 8, decoder=decoding.Decoder(16))
