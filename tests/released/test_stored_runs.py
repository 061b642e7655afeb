"""The first release wrote finished/, interrupted/ and ids.txt, with the user's files in lab/."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import VERSION_1, at_version_1, cell_and_site, grid_plan, read_json
from safetensors.torch import load_file

from benchmark import classify, report, sample, status
from benchmark.config.yaml_files import Catalogue
from benchmark.launch.run_cell import run_cell
from benchmark.reporting import load_results
from delta_core import load_model

HERE = Path(__file__).parent
LAB = ["--config-dir", "lab"]
CELL = [*LAB, "profile=old", "annotation=sym40", "method=old_told", "precision=float32"]
# What `quick` has since changed for Fashion-mini, and for ELR and its like under Sym-40%.
OLD_QUICK = {
    "diffusion": [
        *("steps=2000", "method.network.width=256"),
        *("method.network.blind_blocks=1", "method.network.class_blocks=2"),
    ],
    "two_stage": ["method.classifier.view=crop_half"],
    "cad": ["method.classifier.view=crop_half", "method.lr=0.002"],
    "cad_oracle": ["method.lr=0.002"],
}
(FINISHED,) = (HERE / "finished").iterdir()

pytestmark = pytest.mark.filterwarnings("ignore:.* is now :DeprecationWarning")  # lab/ is as old


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    for name in ("finished", "interrupted", "lab"):
        shutil.copytree(HERE / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def _pinned_to_version_1():
    """As CHANGELOG.md says to."""
    with Path("lab/method/old_told.yaml").open("a") as file:
        yaml.safe_dump(VERSION_1["delta"] | {"version": 1}, file)


def test_every_id_is_reached_with_the_first_releases_defaults():
    for line in (HERE / "ids.txt").read_text().splitlines():
        training_id, evaluation_id, *settings = line.split()
        cell, _ = cell_and_site(*settings)
        if cell.profile == "quick":
            family = Catalogue().load("method", cell.method.name)["family"]
            settings += [*OLD_QUICK.get(family, []), *OLD_QUICK.get(cell.method.name, [])]
            settings += ["method.view=crop_half"] if family == "wide_resnet" else []
        cell, _ = cell_and_site(*settings)
        cell = at_version_1(cell)
        assert (cell.training_id, cell.evaluation_id) == (training_id, evaluation_id), settings


def test_old_yaml_keys_keep_their_meaning():
    told, on_peoples_labels = grid_plan(*LAB, "+grid=old").cells
    assert (told.dataset.name, on_peoples_labels.dataset.name) == ("old_bars", "cifar10n")
    assert told.method.side_information == "a secret"


@pytest.mark.parametrize(
    ("folder", "state", "step"), [("finished", "done", 8), ("interrupted", "interrupted", 4)]
)
@pytest.mark.usefixtures("_pinned_to_version_1")
def test_it_is_found(folder, state, step, capsys):
    argv = ["+grid=old", "methods=[old_told]", f"results_dir={folder}", "format=json"]
    status.main([*LAB, *argv])
    (cell,) = json.loads(capsys.readouterr().out)
    assert (cell["state"], cell["step"]) == (state, step)


def test_it_is_reported(monkeypatch):
    monkeypatch.setattr("benchmark.reporting.full_report.ENGINES", ())
    metrics = read_json(FINISHED / "result.json")["metrics"]
    frame = load_results("finished")
    assert dict(zip(frame["metric"], frame["value"], strict=True)) == metrics
    assert report.main([*LAB, "results_dir=finished"]) == 0
    table = Path("reports/table1.md").read_text(encoding="utf-8")
    assert "Told\\* is told a secret." in table
    assert f"{metrics['cw_fid']:.2f}" in table


def test_it_samples_and_classifies():
    run = Path("finished", FINISHED.name)
    assert sample.main([*LAB, f"run={run}", "count=2", "out_dir=drawn"]) == 0
    assert len(list(Path("drawn").glob("*/*.png"))) == 4 * 2
    assert classify.main([*LAB, f"run={run}", "images=drawn/0-top", "out_file=p.csv"]) == 0
    assert len(Path("p.csv").read_text().splitlines()) == 1 + 2
    assert load_model(run / "weights.safetensors").draw(["top"]).shape == (1, 1, 8, 8)


@pytest.mark.usefixtures("_pinned_to_version_1")
def test_it_resumes_to_the_weights_that_the_first_release_reached(cache):
    steps = []
    cell, site = cell_and_site(*CELL, "results_dir=interrupted", cache)
    result = run_cell(cell, site, lambda stage, done, _: stage == "training" and steps.append(done))
    assert steps == [5, 6, 7, 8]
    assert result.parent.name == FINISHED.name
    ours, theirs = (load_file(x / "weights.safetensors") for x in (result.parent, FINISHED))
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)  # the bits depend on the CPU
    before = load_file(next((HERE / "interrupted").glob("*/checkpoint-*")))
    assert (
        max(
            (before[f"method.teacher.{k}"] - x).abs().max()
            for k, x in theirs.items()
            if k != "log_prior"
        )
        > 2e-3
    )
