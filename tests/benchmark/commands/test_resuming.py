"""`train run=DIR` carries a run on with the settings in its folder."""

import shutil

import pytest
from helpers import CONFIGS, TESTS, cell_and_site, read_json
from stopping import stop_after

from benchmark import train
from benchmark.config.arguments import parse_arguments
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.resuming import plan_training

pytestmark = pytest.mark.usefixtures("no_label_review")


@pytest.mark.parametrize("method", ["delta", "cad"])
def test_it_resumes_after_the_defaults_have_changed(method, plan, tmp_path, cache):
    lab = shutil.copytree(TESTS / "configs", tmp_path / "lab")
    (file := lab / "method/mine.yaml").write_text(f"defaults: [{method}, _self_]\nlr: 0.01\n")
    mine = ["--config-dir", str(lab), "annotation=sym40", "method=mine", "extractor=none"]
    straight = read_json(run_cell(*plan(*mine, f"results_dir={tmp_path / 'straight'}")))
    cell, site = plan(*mine)
    stop_after(3, cell, site)
    moved = RunFolder(site.results_dir, cell).path.rename(tmp_path / "my run")

    file.write_text(f"defaults: [{method}, _self_]\nlr: 0.02\n")
    assert train.main([*mine[:2], f"run={moved}", cache]) == 0
    result = read_json(moved / "result.json")
    for key in (
        "weights_sha256",
        "metrics",
        "training_id",
        "evaluation_id",
        "display",
        "overrides",
    ):
        assert result[key] == straight[key]


def test_raising_the_version_of_ones_own_method_starts_a_new_run(tmp_path, cache):
    (tmp_path / "method").mkdir()
    argv = ["--config-dir", str(tmp_path), "annotation=sym40", "method=mine", "extractor=none"]
    argv += ["steps=4", "checkpoint_seconds=0", f"results_dir={tmp_path}", cache]
    (tmp_path / "method/mine.yaml").write_text("defaults: [naive, _self_]\n")
    stop_after(2, *cell_and_site(*argv))
    (tmp_path / "method/mine.yaml").write_text("defaults: [naive, _self_]\nversion: 3\n")
    (cell,) = plan_training(parse_arguments(argv, "train", None)).cells
    assert (cell.method.version, RunFolder(tmp_path, cell).state()) == (3, "missing")


def test_only_a_run_that_two_versions_train_is_marked(plan, tmp_path):
    lab = shutil.copytree(TESTS / "configs", tmp_path / "lab")
    (file := lab / "method/mine.yaml").write_text("defaults: [naive, _self_]\n")
    mine = ["--config-dir", str(lab), "annotation=sym40", "method=mine", "extractor=none"]
    run_cell(*plan(*mine))
    begun = [plan(*mine, other) for other in ("evaluation.sampler_steps=5", "seed=1")]
    file.write_text("defaults: [naive, _self_]\nversion: 9\n")
    for (cell, site), mark in zip(begun, (None, 9), strict=True):
        (folder := RunFolder(site.results_dir, cell)).begin_attempt()
        arguments = parse_arguments([*mine[:2], f"run={folder.path}"], "train", None)
        assert plan_training(arguments).cells[0].overrides.get("method.finished_by_version") == mark


def test_a_folder_of_images_is_found_from_elsewhere(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(TESTS / "released")
    own = ["dataset=folder", "dataset.images=photos", "annotation=given", "method=naive"]
    tiny = ["steps=4", "extractor=none", "checkpoint_seconds=0", "evaluation.sampler_steps=2"]
    cell, site = cell_and_site(*own, *tiny, f"results_dir={tmp_path}", cache)
    stop_after(2, cell, site)
    monkeypatch.chdir(tmp_path)
    assert train.main([f"run={cell.folder_name}", cache]) == 0
    assert "photos/" not in RunFolder(tmp_path, cell).result().read_text()


def test_its_settings_cannot_be_changed_or_lost(plan):
    cell, site = plan()
    stop_after(2, cell, site)
    folder = RunFolder(site.results_dir, cell).path
    with pytest.raises(UserError, match="steps"):
        train.main([*CONFIGS, f"run={folder}", "steps=9"])
    (folder / "settings.json").write_text("{")
    with pytest.raises(UserError, match="Type the settings"):
        train.main([f"run={folder}"])
    with pytest.raises(UserError, match=r"has no settings\.json"):
        train.main([f"run={folder.parent}"])
