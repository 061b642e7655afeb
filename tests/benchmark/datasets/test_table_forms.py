"""Labels as programs and people write them: sets, blanks, columns, formats and folders."""

import io
import json
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photos import NAMES, make, read, text_of
from PIL import Image, ImageOps
from pyarrow import parquet

from benchmark.datasets.importing import label_table, table_formats
from benchmark.datasets.importing.conversion import decode_images
from benchmark.datasets.importing.dataset import Source, collect
from benchmark.datasets.importing.images import Listing
from benchmark.datasets.importing.label_table import TableOptions
from benchmark.datasets.importing.labels import read_entries
from benchmark.datasets.importing.problems import Findings
from benchmark.errors import UserError

ROWS = 12


@pytest.fixture(scope="module")
def labels_in(tmp_path_factory):
    """A table's labels, as sorted names for each of its images."""
    folder = tmp_path_factory.mktemp("forms")
    (folder / "photos").mkdir()
    for number in range(ROWS):
        (folder / f"photos/{number:02d}.png").touch()

    def labels(content, **options):
        (path := folder / "table").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        findings = Findings("table")
        about = TableOptions(**options), findings
        entries, names = read_entries(Listing(folder / "photos"), path, *about)
        findings.stop_if_any()
        labels.notes = " ".join(findings.notes)
        return [sorted(names[c] for c in entry.given) for entry in entries]

    return labels


def frame(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"file": [f"{n:02d}.png" for n in range(count)], **columns})


def table(*cells):
    return frame(label=cells).to_csv(index=False)


def in_bytes(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


CELLS = {
    "bars": "|".join,
    "semicolons": "; ".join,
    "commas": ",".join,
    "wide commas": "\uff0c".join,
    "list": repr,
    "list with a blank": lambda names: repr([*names, float("nan")]),
    "numpy with a type": lambda names: repr(np.array(names, object)),
    "tuple": lambda names: repr(tuple(names)),
    "numpy": lambda names: str(np.array(names)),
    "numpy scalars": lambda names: repr(list(np.array(names))),
    "r": lambda names: f"c({json.dumps(names, ensure_ascii=False)[1:-1]})",
    "json": lambda names: json.dumps({"choices": names}),
}
FORMATS = {
    "csv": lambda x: x.to_csv(),
    "tsv in utf-16": lambda x: x.to_csv(sep="\t", index=False).encode("utf-16"),
    "xlsx": lambda x: in_bytes(lambda file: x.to_excel(file, startrow=2)),
    "parquet": lambda x: x.to_parquet(),
    "json lines": lambda x: x.to_json(orient="records", lines=True),
    "json": lambda x: x.to_json(orient="records", indent=1),
}
POOL = ["owl", "sea lion", "01", "1.5", "A", "ёж", "猫", "o'hare"]


@given(
    st.lists(st.sampled_from(POOL), min_size=3, max_size=4, unique=True),
    st.lists(st.sets(st.integers(0, 2)), max_size=6),
    st.sampled_from([*CELLS, "one-hot", "real lists"]),
    st.sampled_from(list(FORMATS)),
    st.sampled_from(["", "NA", "<NA>", "NULL", "\\N", "nan"]),
)
def test_any_table_in_any_form_reads_back(labels_in, names, sets, cell, saved_as, blank):
    rows = [[name] for name in names] + [sorted(names[c] for c in row) for row in sets]
    if cell == "one-hot":
        written = frame(**{name: [int(name in row) for row in rows] for name in names})
    elif cell == "real lists":
        written = frame(label=rows)
    else:
        written = frame(label=[CELLS[cell](row) if row else blank for row in rows])
    assert labels_in(FORMATS[saved_as](written)) == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a;b", "b;c", "a;c"], "a+b b+c a+c"),
        (["3 4", "4 5", "5"], "3+4 4+5 5"),
        (["[0 1]", "[2]", "[]"], "0+1 2 "),
        (["[0, 1, 0]", "[1, 0, 1]"], "1 0+2"),
        (["[1. 0.]", "[0. 1.]", "[]"], "0 1 "),
        (["[True, False]", "[false, true]", "[ True  True]"], "0 1 0+1"),
        (["1 0 0", "0,1,1", "0|0|1"], "0 1+2 2"),
        (["1", "2:4", "c(1, 4, NA)", "integer(0)"], "1 2+3+4 1+4 "),
        (["4:3", "16:9"], "4:3 16:9"),
        ([str(np.eye(50, dtype=int)[3]), str(np.eye(50, dtype=int)[49])], "3 49"),
        (["(0,18]", "(18,65]"], "(0,18] (18,65]"),
        (["(0.5,1.5)", "(1.5,2)"], "(0.5,1.5) (1.5,2)"),
        (["(1)", "(2)"], "(1) (2)"),
        (["0.0", "1.0", "NaN"], "0 1 "),
        (["1.0", "1.5"], "1.0 1.5"),
        (["007", "010", "x"], "007 010 x"),
        (["(other)", "Na", "none", "-"], "(other) Na none -"),
        (["red,car", "red,bus", "blue,car", "blue,bus"], "red,car red,bus blue,car blue,bus"),
        (["tench,Tinca", "carp", "pike", "carp,pike"], "tench,Tinca carp pike carp+pike"),
    ],
)
def test_sets_and_names_are_told_apart(labels_in, cells, expected):
    assert " ".join(map("+".join, labels_in(table(*cells)))) == expected


def test_a_setting_decides_where_both_readings_are_possible(labels_in):
    seals = table("sea", "lion", "sea lion")
    assert labels_in(seals)[2] == ["sea lion"]
    assert "dataset.separator" in labels_in.notes
    assert labels_in(seals, separator="space")[2] == ["lion", "sea"]
    assert labels_in(table("a", "b", "a,b"), separator="none")[2] == ["a,b"]
    assert labels_in(table("None", "Mild"), class_names=["None", "Mild"]) == [["None"], ["Mild"]]
    assert labels_in(table("0", "1", "-1"), missing_labels=("-1",)) == [["0"], ["1"], []]
    assert labels_in(table("0.0", "1.0", "-1.0"), missing_labels=("-1",)) == [["0"], ["1"], []]
    assert labels_in(table("a", "b", "a,b", "c,d"))[3] == ["c,d"]
    assert "dataset.separator=',': c,d" in labels_in.notes


def test_what_is_nearly_one_hot_is_refused(labels_in):
    with pytest.raises(UserError, match="probabilities"):
        labels_in(table("[1.0, 0.0, 0.0]", "[0.5 0.5 0. ]"))
    with pytest.raises(UserError, match="row 5: c is '-1', and not 0 or 1"):
        labels_in(frame(a=[1, 0, 0, 0], b=[0, 1, 0, 0], c=[0, 0, 1, -1]).to_csv())
    assert labels_in(frame(a=[1, 0, 1], b=[0, 1, 0], fold=[0, 1, 2]).to_csv())[2] == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        "00.png photo\n01.png sea lion\n02.png\n",
        "00.png, photo, 7\r\n01.png, sea lion, 7\r\n02.png, , 7\r\n",
        "photo\t00.png\nsea lion\t01.png\n\t02.png\n",
        "0,00.png,photo\n1,01.png,sea lion\n2,02.png,\n",
        "00;photo\n01;sea lion\n02;\n",
        json.dumps({"labels": [["00.png", "photo"], ["01.png", "sea lion"], ["02.png", None]]}),
        json.dumps({"labels": [["00", "photo"], ["01", "sea lion"], ["02", None]]}, indent=1),
    ],
)
def test_a_list_needs_no_header(labels_in, text):
    assert labels_in(text) == [["photo"], ["sea lion"], []]


def test_a_lists_columns_have_numbers_and_its_rows_count_from_one(labels_in):
    assert labels_in("00.png,a,x\n01.png,b,y\n", label_column="3") == [["x"], ["y"]]
    with pytest.raises(UserError, match="row 2: #REF!"):
        labels_in("00.png a\n01.png #REF!\n")


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def labels_by_file(folder, text=None):
    if text:
        (folder / "table.txt").write_text(text)
    table, findings = text and folder / "table.txt", Findings("")
    entries, names = read_entries(Listing(folder), table, TableOptions(), findings)
    findings.stop_if_any()
    return {x.file: "|".join(names[c] for c in x.given) for x in entries if not x.is_missing}


def test_a_listed_path_may_hold_commas_and_spaces(tmp_path):
    touched(tmp_path, "0/1,9.jpg", "0/my cat.jpg")
    found = labels_by_file(tmp_path, "0/1,9.jpg 11\n0/my cat.jpg 44\n")
    assert found == {"0/1,9.jpg": "11", "0/my cat.jpg": "44"}


def test_edms_folders_are_shards_but_others_are_classes(tmp_path):
    for top, expected in {"0000": ["1", "0"], "class": ["class0", "class1"]}.items():
        folder = touched(tmp_path / top, *(files := [f"{top}0/a.png", f"{top}1/b.png"]))
        pairs = list(zip(files, [1, 0], strict=True))
        (folder / "dataset.json").write_text(json.dumps({"labels": pairs}))
        assert list(labels_by_file(folder).values()) == expected


def test_an_address_or_an_upload_finds_its_file(tmp_path):
    touched(tmp_path, "x/1.jpg", "y/1.jpg", "my cat.jpg", "z/IMG 0 (1).png")
    rows = [
        "url,label,AssignmentStatus",
        "https://example.invalid/set/y/1.jpg?key=1,a,Approved",
        "s3://bucket/x/1.jpg,b,Approved",
        "s3://bucket/x/1.jpg,c,Rejected",
        "https://example.invalid/set/my%20cat.jpg,c,Submitted",
        "/data/upload/7/0a1b2c3d-IMG_0_1.png,d,Approved",
    ]
    expected = {"y/1.jpg": "a", "x/1.jpg": "b", "my cat.jpg": "c", "z/IMG 0 (1).png": "d"}
    assert labels_by_file(tmp_path, "\n".join(rows)) == expected
    with pytest.raises(UserError, match="would be the same file"):
        labels_by_file(tmp_path, "\n".join([*rows, "s3://bucket/other/my cat.jpg,c,Approved"]))
    touched(tmp_path, "IMG_0_1.png")
    with pytest.raises(UserError, match="may be"):
        labels_by_file(tmp_path, "\n".join(rows))


def test_a_stray_column_of_bits_is_no_class(labels_in):
    classes = {"a": [1, 0, 0, 1, 0, 0], "b": [0, 1, 0, 0, 1, 0], "c": [0, 0, 1, 0, 0, 1]}
    strays = {"blurry": [1, 1, 0, 0, 0, 0], "checked": [1] * 6}
    assert labels_in(frame(**strays, **classes).to_csv()) == [["a"], ["b"], ["c"]] * 2
    assert "not read: blurry, checked" in labels_in.notes
    sets = frame(**classes | {"a": [1, 1, 0, 1, 0, 1]}, is_dark=[1, 0, 0, 0, 0, 0])
    assert labels_in(sets.to_csv())[:2] == [["a"], ["a", "b"]]
    kept = labels_in(frame(**strays, **classes).to_csv(), class_names=("a", "b", "c", "blurry"))
    assert kept[:3] == [["a", "blurry"], ["b", "blurry"], ["c"]]
    flags = {"dark": [1, 1, 0, 0, 0, 1], "wet": [1, 0, 1, 0, 0, 0]}
    with pytest.raises(UserError, match=r"do not look like classes.*dataset\.label_column"):
        labels_in(frame(kind=list("ababab"), **flags).to_csv())


def test_a_formula_that_was_never_calculated_is_no_blank(labels_in):
    with pytest.raises(UserError, match="row 6 of `label` is a formula"):
        labels_in(FORMATS["xlsx"](frame(label=["a", "b", "=C4"])))
    assert labels_in(FORMATS["xlsx"](frame(label=["a", "b"], note="=C4"))) == [["a"], ["b"]]


def test_rival_columns_name_the_setting_that_decides(labels_in):
    text = frame(breed=["a", "b"], species=["c", "d"]).to_csv()
    with pytest.raises(UserError, match=r"dataset\.label_column='breed'"):
        labels_in(text)
    assert labels_in(text, label_column="species") == [["c"], ["d"]]


def test_the_limit_counts_images_and_not_votes(labels_in, monkeypatch):
    monkeypatch.setattr(label_table, "MOST_IMAGES", 2)
    votes = "".join(f"0{n},{'ab'[n]},{who}\n" for n in range(2) for who in range(9))
    assert labels_in(f"file,label,annotator\n{votes}") == [["a"], ["b"]]
    with pytest.raises(UserError, match="limit of 2 images"):
        labels_in(f"file,label,annotator\n{votes}02,a,1\n")


def test_a_sheet_that_is_not_read_is_named(labels_in):
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        frame(label=["a", "b"]).to_excel(book, sheet_name="first")
        frame(label=["b", "a"]).to_excel(book, sheet_name="corrected")
    assert labels_in(file.getvalue()) == [["a"], ["b"]]
    assert "and not: corrected" in labels_in.notes


@pytest.mark.parametrize("saved_as", ["csv", "xlsx"])
def test_a_spreadsheets_error_is_told_by_row(labels_in, saved_as):
    with pytest.raises(UserError, match=f"row {4 if saved_as == 'csv' else 6}: #REF! is a spread"):
        labels_in(FORMATS[saved_as](frame(label=["a", "b", "#REF!"])))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["медведь", "лиса"]),
        ("gbk", ["汽车", "轮船"]),
        ("shift_jis", ["ねこ", "飛行機"]),
        ("cp1252", ["crème brûlée", "Käse"]),
        ("cp1252", ["niño", "araña"]),
        ("cp1252", ["Ä", "£5"]),
        ("gbk", ["猫", "狗"]),
        ("utf-8", ["é", "b"]),
    ],
)
def test_an_encoding_is_found(labels_in, encoding, names):
    assert labels_in(table(*names * 6).encode(encoding))[:2] == [[name] for name in names]


def test_a_named_encoding_wins(labels_in):
    assert labels_in(table("γάτα", "b").encode("cp1253"), encoding="cp1253")[0] == ["γάτα"]


def test_columns_by_their_usual_names_or_as_named(labels_in):
    both = [["a"], ["b"]]
    assert labels_in("id,target\n00,a\n01,b\n") == both
    assert labels_in('"file";"label"\n"1";"00.png";"a"\n"2";"01.png";"b"\n') == both
    assert labels_in("Name,Survey\nfile;label\n00;a\n01;b\n") == both
    assert labels_in("file,a,b,is_test\n00,1,NA,0\n01,0,1,1\n") == both
    text = "pic,noisy_0,noisy_50\n00.png,b,a\n01.png,a,b\n"
    assert labels_in(text, file_column="pic", label_column="noisy_50") == both
    with pytest.raises(UserError, match="label_column=NAME"):
        labels_in(text, file_column="pic")


def test_annotators_give_their_majority_in_every_layout(labels_in):
    votes = {"rater_1": list("aab"), "rater_2": list("abb"), "rater_3": ["b", "b", ""]}
    long = frame(**votes).melt("file", var_name="worker_id", value_name="label")
    tasks = [
        {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{file}"},
            "annotations": [
                {"completed_by": who, "result": [{"value": {"choices": [label] if label else []}}]}
                for _, who, label in own.to_numpy()
            ],
        }
        for file, own in long.groupby("file")
    ]
    taxonomy = re.sub(r'"choices": \[("\w")\]', r'"taxonomy": [["pet", \1]]', json.dumps(tasks))
    for content in (frame(**votes).to_csv(index=False), long.to_csv(), json.dumps(tasks), taxonomy):
        assert labels_in(content) == [["a"], ["b"], ["b"]]
        assert "majority" in labels_in.notes
        assert "by lot" not in labels_in.notes


@pytest.mark.parametrize(
    ("voters", "others"),
    [
        ("worker1_label worker2_label", "worker1_id Worker2ID worker_country"),
        ("annotator_1 annotator_10", "annotator_1_reason annotator_10_why annotator_agreement"),
        ("rater_david rater_ann", "rater_comments rater_ann_confidence"),
        ("rater1 rater2", "raterscore raterconfidence"),
    ],
)
def test_what_is_said_about_votes_is_no_vote(labels_in, voters, others):
    columns = {x: ["a", "b"] for x in voters.split()} | {x: ["7", "7"] for x in others.split()}
    assert labels_in(frame(**columns).to_csv()) == [["a"], ["b"]]
    assert f"votes: {', '.join(voters.split())}" in labels_in.notes


@pytest.mark.parametrize("order", [1, -1])
def test_a_vote_counts_once_with_any_name_or_none(labels_in, order):
    rows = ["00,b,", "00,a,Ann", "00,a,ann", "01,b,Ann", "01,b,Bob"][::order]
    labels_in("\n".join(["file,label,annotator", *rows]))
    assert labels_in.notes.count("drawn by lot: 00.png ") == 1


@pytest.mark.parametrize("saved_as", FORMATS)
def test_every_format_has_the_limit_and_names_damage(labels_in, monkeypatch, saved_as):
    content = FORMATS[saved_as](frame(label=list("abab")))
    if saved_as in ("xlsx", "parquet", "json", "json lines"):
        with pytest.raises(UserError, match=r"not a whole|not valid JSON"):
            labels_in(content[:-9])
    monkeypatch.setattr(table_formats, "MOST_TABLE_BYTES", 20)
    with pytest.raises(UserError, match="limit"):
        labels_in(content)


def test_hugging_faces_layouts_and_fast_ais_split(tmp_path):
    rows = make(tmp_path)
    clean, photos = read(tmp_path, text_of(rows, ["file", "label", "split"])), tmp_path / "photos"
    flagged = [[file, label, str(split == "test")] for file, label, split, _ in rows]
    assert read(tmp_path, text_of(flagged, ["path", "label", "is_valid"])).sha256 == clean.sha256
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": NAMES}}}})}
    (tmp_path / "hub/data").mkdir(parents=True)
    for split in ("train", "test"):
        own = [row for row in rows if row[2] == split]
        lines = [json.dumps({"file_name": x[0].split("/")[1], "label": x[1]}) for x in own]
        (photos / split / "metadata.jsonl").write_text("\n".join(lines))
        images = [{"bytes": (photos / x[0]).read_bytes(), "path": None} for x in own]
        packed = pa.table(
            {"image": images, "label": [NAMES.index(x[1]) for x in own]}, metadata=about
        )
        parquet.write_table(packed, tmp_path / f"hub/data/pets_{split}-00000-of-00001.parquet")
    assert read(tmp_path).sha256 == clean.sha256
    (tmp_path / "above").mkdir()
    photos.rename(tmp_path / "above/data")
    assert np.array_equal(collect(Source(tmp_path / "above", None, 8), None).is_test, clean.is_test)
    (photos := tmp_path / "above/data").joinpath("metadata.csv").write_text(
        text_of(rows, ["file", "label"])
    )
    for inner in photos.glob("*/metadata.jsonl"):
        inner.unlink()
    assert collect(Source(photos, None, 8), None).sha256 == clean.sha256
    found = collect(Source(tmp_path / "hub", None, 8), tmp_path / "cache")
    assert found.class_names == clean.class_names
    for part in ("images", "given", "is_test"):
        assert np.array_equal(getattr(found, part), getattr(clean, part))


def test_a_parquet_files_lists_of_classes_have_their_names(tmp_path):
    about = {"info": {"features": {"labels": {"feature": {"names": ["x", "y", "z"]}}}}}
    images = [in_bytes(lambda f, n=n: Image.new("L", (8, 8), n).save(f, "png")) for n in (90, 99)]
    packed = pa.table(
        {"image": images, "labels": [[0, 2], [1]]}, metadata={"huggingface": json.dumps(about)}
    )
    parquet.write_table(packed, tmp_path / "all.parquet")
    found = collect(Source(tmp_path / "all.parquet", None, 8), tmp_path / "cache")
    assert (found.class_names, found.given.tolist()) == (tuple("xyz"), [[1, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("folders", "classes", "counts"),
    [
        ("x_train/a x_train/b x_test/a", "a b", (2, 0, 1)),
        ("TrainImages/a TrainImages/b Val2017/b", "a b", (2, 0, 1)),
        ("train/a/images train/b/images test/images", "a b", (2, 0, 0)),
        ("train/a train/b test", "a b", (2, 0, 0)),
        ("train/a train/b Unlabelled", "a b", (2, 1, 0)),
        ("a b _unlabeled", "a b", (2, 1, 0)),
        ("freight_train/x car/x", "car freight_train", (2, 0, 0)),
        ("train/a train/b val/a test", "a b", (2, 0, 1)),
        ("train/a train/b test/a train_extra/a", "a b", (2, 0, 1)),
        ("bullet_train/x test_tube/x", "bullet_train test_tube", (2, 0, 0)),
        ("x_train/x_train/a x_train/x_train/b x_test/x_test/a x_pred/x_pred", "a b", (2, 0, 1)),
        ("train/train train/car test/car", "car train", (2, 0, 1)),
        ("train_noisy/a train_noisy/b test_clean/a test_clean/b", "a b", (2, 0, 2)),
        ("trainval/a trainval/b holdout/a holdout/b", "a b", (2, 0, 2)),
        ("训练集/a 训练集/b 测试集/a 测试集/b", "a b", (2, 0, 2)),
        ("train/a train/b test/a holdout/a holdout/b", "a b", (2, 0, 1)),
        ("cat/day cat/night dog/day dog/night", "cat dog", (4, 0, 0)),
        ("train car", "car train", (2, 0, 0)),
    ],
)
def test_folders_as_people_name_them(tmp_path, folders, classes, counts):
    for number, folder in enumerate(folders.split()):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        Image.new("L", (8, 8), 50 + number).save(tmp_path / "photos" / folder / "1.png")
    found = read(tmp_path)
    assert " ".join(found.class_names) == classes
    assert (*found.label_counts[::2], found.is_test.sum()) == counts


def noise(*shape, most=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, most, shape).astype(dtype)


@pytest.mark.parametrize("kind", ["png", "tif", "webp", "jpg", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_upright_in_every_format(tmp_path, kind, orientation):
    image = Image.fromarray(noise(3, 4, 3)).resize((32, 24), Image.Resampling.NEAREST).convert("L")
    image.getexif()[0x0112] = orientation
    how = {"exif": image.getexif().tobytes()} | ({} if kind == "tif" else {"quality": 95})
    image.save(tmp_path / f"turned.{kind}", **how)
    ImageOps.exif_transpose(image).save(tmp_path / "upright.bmp")
    turned, upright = decode_images(tmp_path, [f"turned.{kind}", "upright.bmp"], 8).images
    assert np.abs(turned.astype(int) - upright).max() < 8


def test_a_phones_heic_is_upright():
    """Its pixels are red above blue, and it asks for a quarter turn clockwise."""
    red, _, blue = decode_images(Path(__file__).parents[2] / "support", ["turned.heic"], 8).images[
        0
    ]
    assert min(red[:, 5:].min(), blue[:, :3].min()) > 200
    assert max(red[:, :3].max(), blue[:, 5:].max()) < 50


def test_odd_metadata_does_not_stop_an_image(tmp_path):
    tags = struct.pack("<HHIHH", 274, 3, 1, 3, 0) + struct.pack("<HHI4s", 283, 2, 3, b"96\0\0")
    image = Image.fromarray(noise(8, 8, 3))
    image.save(tmp_path / "a.png", exif=b"II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    image.rotate(180).save(tmp_path / "b.png", icc_profile=os.urandom(2_000_000))
    made = decode_images(tmp_path, ["a.png", "b.png"], 8)
    assert (made.faults, made.images[0].tolist()) == ({}, made.images[1].tolist())


def test_12_bits_of_colour_keep_their_top_8(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = noise(8, 8, 3, most=4096, dtype=">u2")
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    parts = b"IHDR" + struct.pack(">IIBBxxx", 8, 8, 16, 2), b"IDAT" + rows, b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    with pytest.raises(UserError, match="bit_depth=12"):
        decode_images(tmp_path, ["a.png"], 8)
    (read_back,) = decode_images(tmp_path, ["a.png"], 8, 12).images
    assert np.array_equal(read_back.transpose(1, 2, 0), pixels // 16)


def test_12_bits_in_16_are_asked_for(tmp_path):
    Image.fromarray(pixels := noise(8, 8, most=4096, dtype=np.uint16)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="bit_depth=12"):
        decode_images(tmp_path, ["a.png"], 8)
    assert np.array_equal(decode_images(tmp_path, ["a.png"], 8, 12).images[0, 0], pixels // 16)
    assert "more than 10 bits" in decode_images(tmp_path, ["a.png"], 8, 10).faults[0]
