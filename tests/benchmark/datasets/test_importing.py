"""Tables and images as people save them, and what is wrong with them."""

import csv
import io
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photos import HEADER, NAMES, make, mixed, pixels, read, save, text_of
from PIL import Image

from benchmark.datasets import ImageSet, Split
from benchmark.datasets.importing import images, label_table, table_formats
from benchmark.datasets.importing.problems import DataError, Findings
from benchmark.datasets.loading import as_written
from benchmark.diagnostics.method_checks import bars
from benchmark.errors import UserError
from benchmark.support.files import csv_of
from delta_core.data import decoding


@pytest.fixture
def rows(tmp_path):
    return mixed(make(tmp_path))


def problems(folder, content=None, **settings):
    with pytest.raises(DataError) as caught:
        read(folder, content, **settings)
    return caught.value.problems


def test_a_clean_table(tmp_path, rows):
    found, train = read(tmp_path, text_of(rows)), bars(per_class=6).train
    assert found.class_names == tuple(NAMES)
    assert np.array_equal(found.images[~found.is_test], train.images)
    assert np.array_equal(found.true[~found.is_test], train.labels)
    assert found.given[~found.is_test][:3].tolist() == [[0, 0, 0, 1], [0, 1, 1, 0], [1, 1, 1, 1]]
    assert (found.label_counts, found.is_test.sum(), found.notes) == ((22, 1, 1), 8, [])


def each_cell(change):
    return lambda rows: text_of([list(map(change, row)) for row in rows], list(map(change, HEADER)))


def each_file(change):
    return lambda rows: text_of([[change(row[0]), *row[1:]] for row in rows])


SAVED_AS = {
    "semicolons": lambda rows: "sep=;\n" + text_of(rows, delimiter=";"),
    "tabs": lambda rows: text_of(rows, delimiter="\t"),
    **{
        name: lambda rows, name=name: text_of(rows).encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
    },
    "crlf": lambda rows: text_of(rows).replace("\n", "\r\n"),
    "cr": lambda rows: text_of(rows).replace("\n", "\r"),
    "title": lambda rows: "My labels, by file;,,\n\n" + text_of(rows),
    "blank rows": lambda rows: text_of(rows).replace("\n", "\n,,,\n\n"),
    "two exports joined": lambda rows: text_of(rows[:5]) + text_of(rows[3:]),
    "another order": lambda rows: text_of([x[::-1] for x in rows[::-1]], HEADER[::-1]),
    "other headings": lambda rows: text_of(rows, ["File name", "Class", "Split", "True label"]),
    "an index column": lambda rows: text_of([["7", *x] for x in rows], ["", *HEADER]),
    "upper case": each_cell(str.upper),
    "spaces": each_cell(lambda cell: f" {cell.replace('|', ' | ')}\xa0"),
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "accents apart": each_cell(lambda cell: unicodedata.normalize("NFD", cell)),
    "backslashes": each_file(lambda file: ".\\" + file.replace("/", "\\")),
    "another machine": each_file(lambda file: f"C:\\Users\\me\\Photos\\{file}"),
    "bare names": each_file(lambda file: file.split("/")[1].removesuffix(".png")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it(tmp_path, rows, form):
    assert read(tmp_path, SAVED_AS[form](rows)).sha256 == read(tmp_path, text_of(rows)).sha256


def test_indices_and_names(tmp_path, rows):
    text = text_of(rows)
    clean, numbered = read(tmp_path, text), text.replace("cat", "2.0").replace("dog", "3")
    assert read(tmp_path, numbered, class_names=tuple(NAMES)).sha256 == clean.sha256
    assert "they are indices: 3" in read(tmp_path, text.replace("dog", "3")).notes[0]
    but_one = numbered.replace(NAMES[0], "0").replace(NAMES[1], "1.000e+00")
    from_one = read(tmp_path, numbered.replace(NAMES[0], "1").replace(NAMES[1], "10"))
    assert from_one.class_names == ("1", "2", "3", "10")
    zero = problems(tmp_path, but_one, class_names=("1", "2", "3", "4"))
    assert "'0' is not in dataset.class_names" in zero[0]
    beyond = problems(tmp_path, text.replace("dog", "4"), class_names=tuple(NAMES))
    assert beyond[0] == "row 2: index 4 is outside 0..3"


def test_a_guess_about_classes_is_said_and_can_be_overruled(tmp_path):
    text = text_of(make(tmp_path, names=["a", "A", "NA", "b"]))
    assert [note.rpartition(": ")[2] for note in read(tmp_path, text).notes[:2]] == ["NA", "A = a"]
    apart = read(tmp_path, text, class_names=("a", "A", "NA", "b"))
    assert (apart.true[:4].tolist(), apart.notes) == ([0, 1, 2, 3], [])


def turned(image, path):
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, "PNG", exif=exif)


def widened(image, path):
    wide = Image.new("L", (20, 16))
    wide.paste(image.resize((16, 16), Image.Resampling.NEAREST), (2, 0))
    wide.save(path)


STORED_AS = {
    **{mode: lambda x, path, mode=mode: x.convert(mode).save(path) for mode in ("RGB", "RGBA")},
    **{mode: lambda x, path, mode=mode: x.convert(mode).save(path) for mode in ("LA", "P")},
    "16 bits": lambda x, path: Image.fromarray(np.asarray(x).astype(np.uint16) * 257).save(path),
    "another format": lambda x, path: x.save(path, "BMP"),
    "turned": turned,
    "larger and wide": widened,
}


def test_images_as_people_store_them(tmp_path, rows):
    clean = read(tmp_path, text_of(rows))
    for store, row in zip(STORED_AS.values(), rows, strict=False):
        store(Image.fromarray(pixels(path := tmp_path / "photos" / row[0])), path)
    for stray in (".DS_Store", "train/._train000.png", "train/Thumbs.db", "__MACOSX/a.png"):
        (path := tmp_path / "photos" / stray).parent.mkdir(exist_ok=True)
        path.write_bytes(b"\0")
    (tmp_path / "photos/train/loop").symlink_to(tmp_path / "photos")
    found = read(tmp_path, text_of(rows))
    assert (found.sha256, found.notes) == (clean.sha256, [])


def test_one_colour_image_makes_all_colour_and_transparency_is_white(tmp_path, rows):
    image = Image.new("RGBA", (8, 8), (255, 0, 0, 255))
    image.putpixel((0, 0), (9, 9, 9, 0))
    image.save(tmp_path / "photos" / rows[0][0])
    found = read(tmp_path, text_of(rows))
    assert found.images[~found.is_test][0, :, 0, :2].T.tolist() == [[255] * 3, [255, 0, 0]]


def test_sub_folders_are_the_same_as_their_table(tmp_path):
    rows = make(tmp_path, sub_folders=True)
    (first := tmp_path / "photos" / rows[0][0]).rename(first.with_suffix(".JPEG"))
    rows[0][0] = rows[0][0].replace(".png", ".JPEG")
    table = read(tmp_path, text_of(rows))
    assert read(tmp_path, to_corrupt=True).sha256 == table.sha256
    assert (read(tmp_path).true == -1).all()


def test_split_folders_as_people_name_them(tmp_path):
    make(tmp_path, sub_folders=True)
    clean, photos = read(tmp_path), tmp_path / "photos"
    (photos / "test/cat").rename(photos / "test/Cat")
    (photos / "train").rename(photos / "Training_set")
    shutil.copytree(photos / "test", photos / "extra")
    found = read(tmp_path)
    assert (found.class_names, found.is_test.sum()) == (clean.class_names, 8)
    assert [note.partition(",")[0] for note in found.notes] == ["left out"]


def test_true_labels_do_not_choose_the_test_images(tmp_path, rows):
    rows = [[file, label, "train", true] for file, label, split, true in rows if split == "train"]
    plain, told = (read(tmp_path, text_of(rows, HEADER[:n]), test_share=0.3) for n in (2, 4))
    assert plain.is_test.tolist() == told.is_test.tolist()


def test_a_share_is_held_out_only_to_corrupt_or_on_request(tmp_path):
    make(tmp_path, per_class=10, sub_folders=True)
    (tmp_path / "photos").rename(tmp_path / "all")
    (tmp_path / "all/train").rename(tmp_path / "photos")
    assert not read(tmp_path).is_test.any()
    found = read(tmp_path, to_corrupt=True)
    assert np.bincount(found.true[found.is_test]).tolist() == [2] * 4
    assert read(tmp_path, test_share=0.5).is_test.sum() == 20


def test_every_problem_is_told_at_once_by_row(tmp_path, rows):
    photos = tmp_path / "photos"
    (photos / rows[4][0]).unlink()
    (photos / rows[5][0]).write_bytes((photos / rows[5][0]).read_bytes()[:70])
    shutil.copy(photos / rows[6][0], photos / rows[25][0])
    rows[7][1], rows[8][2], rows[9][3] = "#DIV/0!", "trian", "emu"
    rows += [[rows[10][0], "bird", "train", "bird"], [rows[11][0], "dog", "test", "dog"]]
    found = problems(tmp_path, text_of(rows) + "a.png,cat,train,cat,dog\n,cat\n")
    wanted = {
        6: "train/train004.png is not in",
        7: "train/train005.png is not a whole",
        8: "same image as test/test001.png in row 27, so train and test overlap",
        9: "is a spreadsheet's error",
        10: "split 'trian' is not",
        11: "'emu' is the true class of 1 training",
        34: "has another label in row 12",
        35: "is in test here and in train in row 13",
        36: "more cells than headings",
        37: "no file is named",
    }
    assert len(found) == len(wanted)
    for problem, (row, words) in zip(found, wanted.items(), strict=True):
        assert problem.startswith(f"row {row}: ")
        assert words in problem


def test_a_name_is_never_guessed_into_another_folder(tmp_path, rows):
    shutil.copy(tmp_path / "photos/train/train001.png", tmp_path / "photos/test")
    rows[0][0], rows[1][0] = "test/train000.png", "train001.png"
    first, second = problems(tmp_path, text_of(rows))
    assert "is not in" in first
    assert "may be test/train001.png or train/train001.png" in second


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("foto,klasse\na.png,cat\n", "no header row"),
        ("", "no header row"),
        ("file,label\n", "no row names an image"),
        ("file,label,Label\n", "may each be `label`"),
        ('file,label\na.png,"cat\nb.png,dog\n', "quote left open"),
        (b"PK\x03\x04", "Save the table as CSV"),
        ("file,label\n".encode("utf-16") + b"a", "Save it as UTF-8"),
        ("file,label\n" + "".join(f"{n}.png,c{n}\n" for n in range(1001)), "the limit is 1,000"),
    ],
    ids=range(8),
)
def test_a_table_that_cannot_be_read(tmp_path, rows, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (label_table, "MOST_IMAGES"),
        (table_formats, "MOST_TABLE_BYTES"),
        (decoding, "MOST_PIXELS"),
        (images, "MOST_IMAGES"),
    ],
)
def test_beyond_a_limit_nothing_is_decoded(tmp_path, rows, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 20)
    monkeypatch.setattr(decoding, "_upright", lambda *_: pytest.fail("decoded"))
    with pytest.raises(UserError, match="limit"):
        read(tmp_path, text_of(rows))


def test_images_are_converted_once_and_again_when_they_or_the_cache_change(tmp_path, rows, caplog):
    def converts():
        caplog.clear()
        with caplog.at_level("INFO", "benchmark"):
            digests.append(read(tmp_path, text_of(rows), tmp_path / "cache").sha256)
        return "Converting" in caplog.text

    digests = []
    assert [converts(), converts()] == [True, False]
    next((tmp_path / "cache/converted").iterdir()).write_bytes(b"PK\x03\x04")
    assert converts()
    rows[5][1] = "bird"
    assert not converts()
    Image.new("L", (8, 8)).save(tmp_path / "photos" / rows[0][0])
    assert converts()
    assert [digests.index(one) for one in digests] == [0, 0, 0, 3, 4]


def test_converted_images_stay_on_disk_and_a_cut_file_is_made_again(tmp_path, rows):
    made, cached = (read(tmp_path, text_of(rows), tmp_path / "cache") for _ in range(2))
    assert isinstance(cached.images, np.memmap)
    assert cached.sha256 == made.sha256
    for path in (tmp_path / "cache/converted").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
        assert read(tmp_path, text_of(rows), tmp_path / "cache").sha256 == made.sha256


CELLS = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=8)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_any_cells_come_back(tmp_path_factory, cells, delimiter, ours):
    cells = [pair for pair in cells if not any(cell.startswith("'") for cell in pair)]
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([HEADER[:2], *cells])
    written = csv_of(HEADER[:2], [{"file": file, "label": label} for file, label in cells])
    path = save(tmp_path_factory.getbasetemp(), written if ours else buffer.getvalue())
    files = images.Listing(tmp_path_factory.mktemp("none"))
    read_back = label_table.read_table(path, label_table.TableOptions(), Findings(""), files)
    assert [row[1:3] for row in read_back] == cells


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    return replace(read(folder, text_of(make(folder))), class_names=tuple("abc"))


@given(st.lists(st.sets(st.integers(0, 2), min_size=1), min_size=1, max_size=4), st.booleans())
def test_planning_sees_the_kinds_that_training_will(three_classes, sets, trusted):
    mask = np.array([[c in row for c in range(3)] for row in sets])
    found = replace(three_classes, given=mask, is_test=np.zeros(len(sets), bool))
    split = Split(np.zeros((len(sets), 1, 4, 4), np.uint8), np.full(len(sets), -1), mask)
    _, labels = as_written(ImageSet(split, split, ()), 0, "trusted" if trusted else "noisy")
    assert set(found.kinds(trusted)) == labels.kinds()
