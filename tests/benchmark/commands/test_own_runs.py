"""Training on a folder, and what a user takes away."""

import csv
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, NARROW, cell_and_site, grid_plan, read_json
from photos import HEADER, make, mixed, pixels, save, text_of
from PIL import Image

from benchmark import classify, data, report, sample, train
from benchmark.config.yaml_files import Catalogue
from benchmark.diagnostics.method_checks import bars
from benchmark.errors import UserError
from benchmark.evaluation.inference import inference_of
from benchmark.launch.run_cell import run_cell
from benchmark.training.stored_run import open_run
from delta_core import from_uint8, load_model

SMALL = ["resolution=8", "steps=4", "batch_size=8", *LIGHT_EVALUATION]
OWN = ["dataset=folder", "dataset.images=photos", "dataset.labels=labels.csv", "annotation=given"]
NO_JUDGE = [*CONFIGS, "extractor=pixels", "evaluation.judge=linear"]
AWKWARD = ["../up", "<b>&$x_%", "=1+1", "z\u00fc"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_cell_is_its_content_wherever_that_lies(tmp_path, cache):
    rows = make(tmp_path)
    save(tmp_path, text_of(rows))
    cell, site = cell_and_site(*OWN, *SMALL, "method=delta", cache)
    shutil.copytree("photos", moved := "Fotos (1), ${x} donn\u00e9es")
    save(tmp_path, text_of(rows, delimiter=";").encode("utf-16"))
    other, _ = cell_and_site(*OWN, *SMALL, "method=delta", cache, f"dataset.images={moved}")
    assert (other.evaluation_id, other.dataset.label) == (cell.evaluation_id, moved)
    assert "photos" not in repr((cell.settings(), cell.overrides))

    save(tmp_path, text_of(mixed(rows)))
    assert cell_and_site(*OWN, *SMALL, "method=delta", cache)[0].training_id != cell.training_id
    with pytest.raises(UserError, match="have changed since this cell was planned"):
        run_cell(cell, site)


def test_a_method_that_cannot_take_the_labels_says_so(tmp_path, cache):
    save(tmp_path, text_of(mixed(make(tmp_path))))
    with pytest.raises(UserError, match=r"gives noisy and ambiguous ones.*single_labels=trusted"):
        cell_and_site(*OWN, "method=proden", cache)
    plan = grid_plan("+grid=ambiguous", *OWN, cache)
    listed = [x.method.name for x in grid_plan("+grid=ambiguous", "annotations=random").cells]
    able = [name for name in listed if "noisy" in Catalogue().load("method", name)["takes"]]
    assert [cell.method.name for cell in plan.cells] == able != []
    assert "proden" in plan.notes[1]
    trusting = grid_plan("+grid=ambiguous", *OWN, "dataset.single_labels=trusted", cache)
    assert [cell.method.name for cell in trusting.cells] == listed


def test_methods_that_must_be_told_the_noise_run_only_on_request(tmp_path, cache):
    save(tmp_path, text_of(make(tmp_path), HEADER[:2]))
    plan = grid_plan("+grid=robust", *OWN, cache)
    assert {"tdsm", "cad_oracle"}.isdisjoint(cell.method.name for cell in plan.cells)
    assert "tdsm" in plan.notes[1]
    with pytest.raises(UserError, match="is an oracle"):
        run_cell(*cell_and_site(*OWN, *SMALL, "method=cad_oracle", cache))


def test_a_corrupted_folder_trains_as_the_same_images_built_in(tmp_path, cache):
    save(tmp_path, text_of(make(tmp_path, per_class=40), HEADER[:3]))
    shared = [*NO_JUDGE, *SMALL, NARROW, "annotation=sym40", "method=delta", cache]
    own, built_in = (
        read_json(run_cell(*cell_and_site(*chosen, *shared))) for chosen in (OWN, ["dataset=bars"])
    )
    assert own["weights_sha256"] == built_in["weights_sha256"]
    assert own["metrics"]["cw_fid"] == built_in["metrics"]["cw_fid"]


@pytest.mark.parametrize(
    ("columns", "more", "metrics", "said"),
    [
        (2, [], set(), "FD, IS, density"),
        (3, NO_JUDGE, {"fid", "density", "coverage", "agreement"}, "the class-wise"),
        (2, ["method=ce"], set(), "accuracy, which needs test images"),
    ],
)
def test_without_true_labels_a_run_says_what_it_lacks(
    tmp_path, cache, caplog, columns, more, metrics, said
):
    save(tmp_path, text_of(make(tmp_path), HEADER[:columns]))
    assert train.main([*OWN, *SMALL, "method=delta", *more, cache]) == 0
    found = set(read_json(next(tmp_path.glob("results/*/result.json")))["metrics"])
    assert found >= metrics if metrics else not found
    assert not [x for x in found if x.startswith("cw_") or x in ("is", "consistency", "accuracy")]
    assert f"Not computed: {said}" in caplog.text


def test_the_check_alone_lists_every_problem(tmp_path, cache, capsys):
    rows = make(tmp_path)
    save(tmp_path, text_of(rows, HEADER[:2]))
    assert data.main([*OWN[:3], cache]) == 0
    assert "noise rate not known" in capsys.readouterr().out
    save(tmp_path, text_of(rows + [[f"{n}.png", "cat"] for n in range(150)]))
    with pytest.raises(UserError, match=r"row 183: 149\.png is not in"):
        data.main([*OWN[:3], cache])


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, cache):
    """A run on awkward class names, in which the first six labels are wrong."""
    folder = tmp_path_factory.mktemp("learnt")
    rows = make(folder, per_class=40, names=AWKWARD)
    for number in range(6):
        rows[number][1] = rows[number + 1][3]
    rows[6][1], rows[7][1] = "", f"{AWKWARD[0]}|{AWKWARD[3]}"
    save(folder, text_of(rows))
    photos = (folder / "photos").rename(folder / "<i>50%_of_$ \u732b\u0105\u00e9")
    paths = [f"dataset.images={photos}", f"dataset.labels={folder / 'labels.csv'}"]
    settings = ["resolution=8", "steps=300", "batch_size=32", "method.network.width=32"]
    settings += ["method=delta_fast", f"results_dir={folder / 'results'}", "precision=float32"]
    result = run_cell(*cell_and_site(*NO_JUDGE, *OWN, *paths, *settings, cache))
    photos.rename(folder / "photos")  # nothing that follows needs the data where it was
    return result.parent


def test_the_wrong_labels_come_first(learnt):
    lines = table(learnt / "labels.csv")
    assert list(lines[0])[:4] == ["file", "given", "inferred", "confidence"]
    assert [line["action"] for line in lines[:6]] == ["check"] * 6
    assert {line["file"] for line in lines[:6]} == {f"train/train00{n}.png" for n in range(6)}
    by_file = {line["file"]: (line["given"], line["inferred"]) for line in lines}
    assert by_file["train/train001.png"] == ("'=1+1", AWKWARD[1])
    assert by_file["train/train006.png"] == ("", "'=1+1")
    assert by_file["train/train007.png"] == (f"{AWKWARD[0]}|{AWKWARD[3]}", AWKWARD[3])
    review = read_json(learnt / "result.json")["label_review"]
    assert (review["images"], review["flagged"], review["filled"]) == (160, 6, 2)
    assert pixels(learnt / "mistakes.png").shape[1] == 6 * 136 + 8


def test_sampling_chosen_classes(learnt, tmp_path):
    assert sample.main([f"run={learnt}", "classes=[../up,3]", "count=2", "out_dir=drawn"]) == 0
    drawn = sorted(tmp_path.glob("**/seed0-*.png"))
    assert [path.parent.name for path in drawn] == ["0-___up"] * 2 + ["3-z\u00fc"] * 2
    assert [pixels(path).sum(axis=1).argmax() for path in drawn] == [0, 0, 6, 6]
    assert (tmp_path / "drawn/grid-seed0.png").exists()
    with pytest.raises(UserError, match="unknown class 'emu'"):
        sample.main([f"run={learnt}", "classes=emu"])
    with pytest.raises(UserError, match="Name one run"):
        sample.main([f"run={learnt.parent}"])


def test_classifying_new_images_and_naming_a_broken_one(learnt, tmp_path):
    (new := tmp_path / "new").mkdir()
    for number, image in enumerate(bars().test.images[:4]):
        large = Image.fromarray(image[0]).convert("RGB").resize((32, 32), Image.Resampling.NEAREST)
        large.save(new / f"={number}.JPEG", quality=95)
    (new / "bad.png").write_text("no image")
    with pytest.raises(UserError, match=r"bad\.png is not a whole"):
        classify.main([f"run={learnt}", "images=new", "out_file=out.csv"])
    lines = table(tmp_path / "out.csv")
    assert [line["file"] for line in lines] == [f"'={number}.JPEG" for number in range(4)]
    assert [line["predicted"].lstrip("'") for line in lines] == AWKWARD
    p = np.array([[float(line[f"p({name})"]) for name in AWKWARD] for line in lines])
    assert p.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert p.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_the_exported_weights_are_the_methods(learnt, cache):
    _, site = cell_and_site("annotation=clean", "method=edm", cache)
    run = open_run(learnt, site, torch.device("cpu"))
    model, images = load_model(learnt / "weights.safetensors"), bars().test.images[:4]
    images, how = from_uint8(torch.from_numpy(images)), replace(inference_of(run.cell), seed=5)
    assert torch.equal(model.predict(images, how), run.method.predict(images, how))
    assert model.draw(AWKWARD[::-1]).sum(dim=3).argmax(dim=2).flatten().tolist() == [6, 4, 2, 0]
    with pytest.raises(ValueError, match="not a model's file"):
        load_model(learnt / "task.safetensors")


def test_a_run_that_has_only_its_checkpoint_and_result_samples(tmp_path, cache):
    chosen = [*NO_JUDGE, *SMALL, NARROW, "dataset=bars", "annotation=sym40", "method=cad", cache]
    stored = run_cell(*cell_and_site(*chosen)).parent
    (stored / "task.safetensors").unlink()
    assert not (stored / "weights.safetensors").exists()  # it would sample without its guidance
    assert sample.main([f"run={stored}", "count=1", "out_dir=drawn"]) == 0
    assert len(list(tmp_path.glob("drawn/*/*.png"))) == 4


def test_names_stay_text_in_a_report(learnt, tmp_path):
    assert report.main([f"results_dir={learnt.parent}"]) == 0
    page = (tmp_path / "reports/index.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;50%_of_$" in page
    assert "<i>50" not in page
    assert (
        r"\textless{}i\textgreater{}50\%\_of\_\$" in (tmp_path / "reports/table1.tex").read_text()
    )
    if not shutil.which("pdflatex"):
        pytest.skip("the rest needs pdflatex")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "report.tex"]
    assert subprocess.run(command, cwd="reports", capture_output=True).returncode == 0


def test_a_run_remembers_its_bit_depth(tmp_path, cache):
    rows = make(tmp_path)
    save(tmp_path, text_of(rows, HEADER[:2]))
    for path in (tmp_path / "photos").rglob("*.png"):
        with Image.open(path) as image:
            deep = np.asarray(image.convert("L"), np.uint16) << 6
        Image.fromarray(deep).save(path)
    settings = [*OWN, *SMALL, NARROW, "method=delta", "dataset.bit_depth=14", "review_images=4"]
    run = run_cell(*cell_and_site(*settings, cache)).parent
    assert load_model(run).bit_depth == 14

    def predictions(*more):
        assert classify.main([f"run={run}", "images=photos", *more]) == 0
        return table(run / "predictions.csv")

    assert predictions() == predictions("bit_depth=14") != predictions("bit_depth=16")
