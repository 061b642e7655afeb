"""From a dirty folder, through decisions, to a corrected dataset."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import cell_and_site, read_json
from photos import page_data, read, scene, text_of
from PIL import Image
from torchvision.datasets import ImageFolder

from benchmark import apply, relabel
from benchmark.cleaning import clean_labels
from benchmark.datasets.importing.dataset import Source, collect
from benchmark.datasets.loading import build_data
from benchmark.errors import UserError
from benchmark.support.files import csv_untext


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_file(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {x["file"]: {k: csv_untext(v) for k, v in x.items()} for x in csv.DictReader(file)}


def verdicts(lines):
    return {file: (x["action"], x["reason"]) for file, x in lines.items() if x["reason"]}


@pytest.fixture
def decisions(dirty, tmp_path):
    """As Excel saves them in Europe."""
    rows = [
        ["00.png", "reject", ""],
        ["01.png", "Change", dirty.names[0]],
        ["02.png", "accept", dirty.names[2]],
        ["empty.png", "exclude", ""],
        ["leak.png", "exclude", ""],
    ]
    path = tmp_path / "decisions (1).csv"
    path.write_text(text_of(rows, ["file", "decision", "label"], ";"), "utf-8-sig")
    return path


def test_every_flaw_has_its_action_and_reason(dirty):
    lines = by_file(dirty.run / "labels.csv")
    assert verdicts(lines) == {
        **dict.fromkeys([*(f"0{n}.png" for n in range(6)), "mirrored.jpg"], ("fix", "wrong label")),
        "06.png": ("fix", "filled blank"),
        "07.png": ("fix", "narrowed set"),
        "89.png": ("keep", "copy"),
        "leak.png": ("exclude", "leak"),
        "empty.png": ("exclude", "empty"),
        "blurred.png": ("check", "blurred"),
        **dict.fromkeys(["broken.png", "gone.png"], ("exclude", "unreadable")),
    }
    assert (lines["mirrored.jpg"]["group"], lines["empty.png"]["inferred"]) == ("00.png", "")
    assert float(lines["wide.png"]["given_probability"]) > 0.9
    summary = read_json(dirty.run / "summary.json")
    assert [file for file, _ in summary["unreadable"]] == ["gone.png", "broken.png"]


def test_the_library_finds_the_same(dirty):
    table = dict(sorted(by_file(dirty.table).items()))
    found = clean_labels(
        [dirty.photos / file for file in table],
        [x["label"] for x in table.values()],
        split=[x["split"] for x in table.values()],
        encoder=dirty.table.with_name("encoder"),
        side=8,
        rounds=2,
    )
    ours = by_file(dirty.run / "labels.csv")
    for column in ("given", "inferred", "action", "reason"):
        assert found.findings[column].tolist() == [ours[file][column] for file in table]
    assert len(found.classes) == len(table)


def test_with_no_decisions_only_the_fixes_are_applied(dirty, tmp_path):
    assert apply.main([f"run={dirty.run}", "out_dir=out"]) == 0
    before, after = by_file(dirty.table), by_file(tmp_path / "out/labels.csv")
    assert before.keys() - after.keys() == {"broken.png", "gone.png"}
    changed = {file: x["label"] for file, x in after.items() if x["label"] != before[file]["label"]}
    right = {f"0{n}.png": dirty.names[n % 3] for n in range(8)} | {"mirrored.jpg": dirty.names[0]}
    assert changed == right
    assert by_file(tmp_path / "out/changes.csv").keys() == {*right, "broken.png", "gone.png"}


def test_decisions_overrule_the_fixes_and_give_a_dataset_that_trains(dirty, decisions, tmp_path):
    originals = {x: x.read_bytes() for x in (dirty.table, *dirty.photos.iterdir())}
    argv = [f"run={dirty.run}", "out_dir=out", f"decisions={decisions}"]
    assert apply.main([*argv, "imagefolder=true", "label_studio=true"]) == 0
    assert originals == {x: x.read_bytes() for x in (dirty.table, *dirty.photos.iterdir())}
    found = collect(Source(dirty.photos, tmp_path / "out/labels.csv", 8), None)
    labels = [found.class_names[c] for c in found.given.argmax(axis=1)]
    assert labels[:4] == [dirty.names[c] for c in (1, 0, 2, 0)]
    assert (len(labels), found.is_test.sum(), found.facts.verified.sum()) == (93, 1, 3)
    assert found.facts.group[found.paths.index("mirrored.jpg")] == "00.png"

    tree = ImageFolder(tmp_path / "out/images/train")
    assert (len(tree), tree.classes) == (92, ["=red", "_._blü", "__script_green"])
    (task,) = json.loads((tmp_path / "out/label_studio.json").read_text())
    assert task["data"]["image"] == "/data/local-files/?d=my%20photos/blurred.png"
    choices = ElementTree.parse(tmp_path / "out/label_studio.xml").iter("Choice")
    assert {x.get("value") for x in choices} == set(dirty.names)


def test_apply_replaces_nothing(dirty, decisions, tmp_path):
    for _ in range(2):
        assert apply.main([f"run={dirty.run}", "out_dir=out"]) == 0
    for out_dir in ("out", dirty.run, dirty.table.parent):
        with pytest.raises(UserError, match="is there already"):
            apply.main([f"run={dirty.run}", f"out_dir={out_dir}", f"decisions={decisions}"])
    with pytest.raises(UserError, match="each image twice"):
        apply.main([f"run={dirty.run}", f"out_dir={dirty.photos}/out", "imagefolder=true"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,decision\nother.png,reject", "row 2: other.png is not one of these"),
        ("file,decision\n00.png,maybe", "not one of accept, reject"),
        ("file,decision,label\n00.png,change,mauve", "must name a class, not 'mauve'"),
        ("file,label\n00.png,=red", "must have the columns file, decision"),
    ],
)
def test_wrong_decisions_are_named(dirty, tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        apply.main([f"run={dirty.run}", "out_dir=out", "decisions=d.csv"])
    assert not (tmp_path / "out").exists()


def test_the_next_round_trusts_the_decisions_and_carries_them_on(dirty, decisions, tmp_path):
    assert relabel.main([*dirty.argv, f"decisions={decisions}"]) == 0
    (run,) = tmp_path.glob("results/*")
    found = verdicts(by_file(run / "labels.csv"))
    assert [found[f"0{n}.png"] for n in range(3)] == [("keep", "verified")] * 3
    assert (found["empty.png"], found["03.png"]) == (
        ("exclude", "excluded"),
        ("fix", "wrong label"),
    )
    assert len(page_data((run / "labels.html").read_text(encoding="utf-8"))["earlier"]) == 5
    assert apply.main([f"run={run}", "out_dir=out"]) == 0
    lines = by_file(tmp_path / "out/labels.csv")
    assert (len(lines), lines["01.png"]["label"]) == (93, dirty.names[0])
    change = by_file(tmp_path / "out/changes.csv")["01.png"]
    assert list(change.values()) == ["01.png", dirty.names[2], dirty.names[0], "decided"]
    assert collect(Source(dirty.photos, tmp_path / "out/labels.csv", 8, decisions=decisions), None)


def test_our_own_table_is_read_as_it_is(dirty):
    found = collect(Source(dirty.photos, dirty.run / "labels.csv", 8, check_all=True), None)
    same = collect(Source(dirty.photos, dirty.table, 8, check_all=True), None)
    assert (found.paths, found.given.tolist()) == (same.paths, same.given.tolist())


def test_a_folder_that_lacks_most_files_is_refused(dirty, tmp_path):
    (few := tmp_path / "few").mkdir()
    shutil.copy(dirty.photos / "00.png", few)
    with pytest.raises(UserError, match=r"01\.png is not in"):
        relabel.main([*dirty.argv, f"dataset.images={few}"])


@pytest.fixture
def subjects(tmp_path):
    """Each of 30 patients has two pictures, and each picture has a mirrored copy."""
    (tmp_path / "photos").mkdir()
    rows = []
    for n in range(60):
        mirrored = scene(n).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        for file, image in {f"{n:02}.png": scene(n), f"{n:02}.jpg": mirrored}.items():
            image.save(tmp_path / "photos" / file)
            rows.append([file, "ab"[n % 2], f"p{n % 30}"])
    return text_of(rows, ["file", "label", "patient"])


@pytest.mark.parametrize(("column", "period"), [(None, 60), ("patient", 30)])
def test_no_group_is_on_both_sides_of_a_split_that_is_drawn(
    tmp_path, subjects, cache, column, period
):
    def sides(*splits):
        return [{int(file[:2]) % period for file in files} for files in splits]

    found = read(tmp_path, subjects, test_share=0.2, group_column=column)
    train, test = sides(*(np.array(found.paths)[found.is_test == x] for x in (False, True)))
    assert (len(test), train & test) == (period / 5, set())
    argv = ["dataset=folder", "dataset.images=photos", "dataset.labels=labels.csv", "method=naive"]
    argv += [
        "split=val",
        "annotation=given",
        cache,
        *[f"dataset.group_column={column}"] * bool(column),
    ]
    for labels in ("noisy", "trusted"):
        cell, site = cell_and_site(*argv, f"dataset.single_labels={labels}")
        data = build_data(cell, site.data_dir, site)
        train, test = sides(data.train.files, data.test.files)
        assert (20 <= len(data.test) <= 24, train & test) == (True, set())


def test_copies_across_a_users_own_splits_are_reported(tmp_path, subjects):
    own = subjects.replace("patient", "split").replace("00.jpg,a,p0", "00.jpg,a,test")
    own = "\n".join(x if "split" in x or "test" in x else x.rpartition(",")[0] for x in own.split())
    (note,) = read(tmp_path, own).notes
    assert note.endswith("flatters the scores: 00.jpg and 00.png")
