"""Each release wrote the folder that is named after its commit, from lab/ and photos/.

Its runs were stopped after step 4 of 8, or finished. Their pages and larger pictures are left out.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import cell_and_site, digests, read_json
from safetensors.torch import load_file

from benchmark import classify, report, sample, train, tune
from benchmark.config.yaml_files import Catalogue
from benchmark.reporting import load_results
from benchmark.runs.folder import RunFolder
from benchmark.runs.migrations import earlier_versions, folder_of
from benchmark.runs.records import read_result
from delta_core import load_model

HERE = Path(__file__).parent
RELEASES = ("6729cdb", "ea9eaaf")
LAB = ["--config-dir", "lab"]
TINY = [*LAB, "profile=tiny", "precision=float32", "tensorboard=false"]
STRIPES = [*TINY, "dataset=stripes", "annotation=sym40"]
PHOTOS = [*TINY, "dataset=folder", "dataset.images=photos", "annotation=given", "method=naive"]
# These are the settings of each release that are not today's, as CHANGELOG.md lists them.
FIRST = "kappa=196 weighted_logits=false transition_floor=0 elr_warmup_share=0.25 "
DELTA = {
    "6729cdb": FIRST + "cls_weight=0.1 elr_strength=2 elr_cls_scale=0.1 elr_weights=teacher",
    "ea9eaaf": "kappa=50 cls_weight=0.4 elr_strength=1 elr_cls_scale=0.05",
}
VANILLA = FIRST + "cls_weight=0.2 elr_strength=7 elr_cls_scale=0.05"
OLD_QUICK = {
    "diffusion": [
        *("steps=2000", "method.network.width=256"),
        *("method.network.blind_blocks=1", "method.network.class_blocks=2"),
    ],
    "wide_resnet": ["method.view=crop_half"],
    "two_stage": ["method.classifier.view=crop_half"],
    "cad": ["method.classifier.view=crop_half", "method.lr=0.002"],
    "cad_oracle": ["method.lr=0.002"],
}
each_release = pytest.mark.parametrize("release", RELEASES)


def typed(settings):
    return [f"method.{setting}" for setting in settings.split()]


def run_of(release, state, method):
    (folder,) = Path(release, state).glob(f"*-{method}-tiny-*")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    for name in (*RELEASES, "lab", "photos"):
        shutil.copytree(HERE / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_every_folder_of_the_first_release_is_found():
    old = {"delta": DELTA["6729cdb"], "vanilla": VANILLA}
    old["delta_fast"] = "kappa=196 weighted_logits=false transition_floor=0 cls_weight=0.1"
    for line in Path("6729cdb/ids.txt").read_text().splitlines():
        training_id, _, *settings = line.split()
        cell, _ = cell_and_site(*settings)
        if cell.profile == "quick":
            family = Catalogue().load("method", cell.method.name)["family"]
            settings += [*OLD_QUICK.get(family, []), *OLD_QUICK.get(cell.method.name, [])]
        cell, _ = cell_and_site(*typed(old.get(cell.method.name, "")), *settings)
        *_, first = cell, *earlier_versions(cell)
        folder = Path("found", first.folder_name.replace(first.training_id, training_id))
        folder.mkdir(parents=True, exist_ok=True)
        assert folder_of(first, folder.parent) == folder, settings


@each_release
@pytest.mark.parametrize("settings", [PHOTOS, [*STRIPES, "method=cad_oracle"]])
def test_a_finished_run_counts_as_done_with_todays_ids(release, settings, cache):
    extractor = ["extractor=judge"] * (release == "6729cdb")
    cell, _ = cell_and_site(*settings, *extractor, cache)
    result = read_result(RunFolder(Path(release, "finished"), cell).result())
    assert result["settings"]["evaluation"]["sampler"] == "heun"
    assert (result["training_id"], result["evaluation_id"]) == (
        cell.training_id,
        cell.evaluation_id,
    )


@each_release
def test_a_finished_run_of_an_earlier_version_is_not_todays(release):
    cell, _ = cell_and_site(*STRIPES, "method=delta", *typed(DELTA[release]))
    assert RunFolder(Path(release, "finished"), cell).state() == "missing"


@each_release
def test_it_is_reported_and_stays_as_it_is(release, monkeypatch):
    monkeypatch.setattr("benchmark.reporting.full_report.ENGINES", ())
    before = digests(Path(release).glob("finished/*/*"))
    metrics = read_json(run_of(release, "finished", "delta") / "result.json")["metrics"]
    frame = load_results(f"{release}/finished").query("method == 'delta'")
    assert dict(zip(frame["metric"], frame["value"], strict=True)) == metrics
    assert report.main([*LAB, f"results_dir={release}/finished"]) == 0
    tables = [Path(f"reports/table{n}.md").read_text(encoding="utf-8") for n in (1, 2, 3)]
    assert "is given which labels are right" in tables[1]
    assert f"{metrics.get('cw_fid', metrics['accuracy']):.2f}" in "".join(tables)
    assert digests(Path(release).glob("finished/*/*")) == before


@each_release
@pytest.mark.parametrize(("method", "classes"), [("delta", 4), ("naive", 2)])
def test_it_samples_and_classifies(release, method, classes):
    run = run_of(release, "finished", method)
    assert sample.main([f"run={run}", "count=2", "out_dir=drawn"]) == 0
    assert len(list(Path("drawn").glob("*/*.png"))) == classes * 2
    assert classify.main([f"run={run}", "images=drawn/0-a", "out_file=p.csv"]) == 0
    assert len(Path("p.csv").read_text().splitlines()) == 1 + 2
    assert load_model(run / "weights.safetensors").draw(["a"]).shape == (1, 1, 8, 8)


def resumed(release, method, settings, caplog):
    """Return the result, and how far its weights are from the release's own at steps 8 and 4."""
    folder = run_of(release, "interrupted", method)
    halfway = load_file(next(folder.glob("checkpoint-*")))
    with caplog.at_level("INFO"):
        assert train.main([*settings, f"results_dir={folder.parent}"]) == 0
    assert "from step 4" in caplog.text
    assert run_of(release, "interrupted", method) == folder
    ours = load_file(folder / "weights.safetensors")
    theirs = load_file(run_of(release, "finished", method) / "weights.safetensors")
    del ours["log_prior"]
    apart = [
        torch.stack([(x - other[prefix + key]).abs().max() for key, x in ours.items()]).max()
        for other, prefix in [(theirs, ""), (halfway, "method.teacher.")]
    ]
    return read_result(folder / "result.json"), *apart


@each_release
def test_it_resumes_to_the_weights_that_the_release_reached(release, caplog, cache):
    result, from_the_end, from_halfway = resumed(release, "naive", [*PHOTOS, cache], caplog)
    assert from_the_end < 2e-4 < 2e-3 < from_halfway  # The last bits depend on the CPU.
    assert result["overrides"] == {}


@each_release
def test_a_run_of_an_earlier_version_is_finished_and_marked(release, caplog, cache):
    settings = [*STRIPES, "method=delta", *typed(DELTA[release]), cache]
    result, from_the_end, from_halfway = resumed(release, "delta", settings, caplog)
    assert from_halfway > 2e-3
    assert from_the_end < 2e-4 or release == "ea9eaaf"  # Version 2 had other logits.
    assert result["settings"]["method"]["version"] == 1 + RELEASES.index(release)
    assert result["overrides"]["method.finished_by_version"] == 3


def test_a_search_carries_on_with_its_trials(capsys, cache):
    (stored,) = Path("ea9eaaf/tuned/studies").iterdir()
    trials = [{"method.lr": 0.002}, {"method.lr": 0.00123}]  # No search would propose the second.
    argv = [*STRIPES, "method=naive", "trials=2", "results_dir=ea9eaaf/tuned", cache]
    assert tune.main(argv) == 0
    assert "Trial 2 of 2 is the best, with 18.75" in capsys.readouterr().out
    assert len(list(Path("ea9eaaf/tuned").glob("stripes*/*"))) == 2  # Nothing was trained again.

    shutil.rmtree("ea9eaaf/tuned/searches")
    stored.write_text(json.dumps(read_json(stored) | {"trials": trials}))
    assert tune.main([*argv, "dry_run=true"]) == 0
    assert "0.00123" in capsys.readouterr().out
