"""One cell's files, through damage and changes of mind."""

import json

import pytest
import torch
from helpers import read_json

from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.reporting.columns import OF_SAMPLES
from benchmark.runs.folder import RunFolder
from benchmark.support.tensor_files import load_tensors
from benchmark.training.checkpoints import newest_first


def stages(cell, site):
    seen = set()
    run_cell(cell, site, lambda stage, *_: seen.add(stage))
    return seen


def test_the_result_file_and_its_neighbours(plan):
    path = run_cell(*plan("seed=3"))
    result = read_json(path)
    heading = {"schema": 1, "dataset": "bars", "annotation": "random", "method": "delta", "seed": 3}
    heading |= {"profile": "quick", "steps": 8, "extractor": "judge"}
    assert {key: result[key] for key in heading} == heading
    columns = {*OF_SAMPLES, "accuracy"}  # a class-wise version may go without a column
    assert {"fid", "cw_fid", "consistency"} <= columns <= result["metrics"].keys()
    assert {name.removeprefix("cw_") for name in result["metrics"]} <= columns
    protocol = result["protocol"]
    assert (protocol["samples"], protocol["reference_images"], protocol["k"]) == (160, 160, 3)
    assert result["settings"]["method"]["network"]["width"] == 16
    assert result["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert {"commit", "hardware", "seconds"} <= result.keys()
    assert sorted(p.name.partition(".out.")[0] for p in path.parent.glob("[!.]*")) == [
        *("checkpoint-000000008.safetensors", "events"),
        *("labels.csv", "labels.html", "log.jsonl", "mistakes.png", "real.png", "result.json"),
        *("samples.png", "settings.json", "task.safetensors", "weights.safetensors"),
    ]
    tensors, _ = load_tensors(newest_first(path.parent)[0])
    assert {name.split(".")[0] for name in tensors} == {"method"}
    line = json.loads((path.parent / "log.jsonl").read_text().splitlines()[-1])
    assert line["loss"] == pytest.approx(line["loss_generative"] + line["loss_classification"])
    assert min(line["posterior_entropy"], line["images_per_second"]) > 0


def test_delta_learns_what_the_candidate_sets_hide(plan):
    settings = ["steps=300", "batch_size=32", "method.network.width=32", "checkpoint_seconds=99"]
    metrics = read_json(run_cell(*plan(*settings, "evaluation.sampler_steps=8")))["metrics"]
    assert min(metrics["accuracy"], metrics["consistency"]) > 90


def test_a_new_evaluation_retrains_nothing_and_keeps_the_old_one(plan):
    first = read_json(run_cell(*plan()))
    cell, site = plan("extractor=pixels")
    assert RunFolder(site.results_dir, cell).state() == "missing"
    assert stages(cell, site) == {"sampling", "scoring", "classifying", "relabelling"}
    second = read_json(RunFolder(site.results_dir, cell).latest_result)
    assert (second["extractor"], second["weights_sha256"]) == ("pixels", first["weights_sha256"])
    assert second["metrics"]["fid"] != first["metrics"]["fid"]
    assert second["metrics"]["consistency"] == first["metrics"]["consistency"]
    assert stages(*plan()) == set()
    assert read_json(run_cell(*plan())) == first


def test_a_damaged_result_is_made_again_from_the_checkpoint(plan, monkeypatch):
    path = run_cell(*plan())
    metrics = read_json(path)["metrics"]
    path.write_text(path.read_text()[:200])
    monkeypatch.setattr("benchmark.evaluation.inference.PASSES_A_CALL", 28)
    assert "training" not in stages(*plan())
    assert read_json(path)["metrics"] == pytest.approx(metrics, rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("annotation.rate=50", "rate must be between"),
        ("method.posterior=bayes", "elr or transition"),
        ("method.network.width=0", "at least 1"),
        ("evaluation.k=40", "class top has 40 reference images"),
        ("resolution=9", "above the images' own 8x8"),
        ("device=cuda:99", "torch sees"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_written(plan, setting, message):
    cell, site = plan(setting)
    with pytest.raises(UserError, match=message):
        run_cell(cell, site)
    assert not site.results_dir.exists()
