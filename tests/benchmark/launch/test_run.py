"""One cell's files, through stops, damage and changes of mind."""

import json
import resource
import shutil
from dataclasses import replace

import pytest
import torch
from helpers import NARROW, TESTS, TINY, cell_and_site, read_json

from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.files import file_lock
from benchmark.launch.pool import slots
from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import StopRequest
from benchmark.runs.status import announcing_queue, queued_ids
from benchmark.tensor_files import load_tensors
from benchmark.training.checkpoints import newest_first
from delta_core import Delta


@pytest.fixture
def plan(tmp_path, cache):
    def make(*settings):
        base = ["dataset=bars", "annotation=random", "method=delta", NARROW, cache]
        often = ["checkpoint_seconds=0", "log_every_steps=1", f"results_dir={tmp_path / 'r'}"]
        return cell_and_site(*TINY, *base, *often, *settings)

    return make


@pytest.fixture
def straight(plan, tmp_path):
    return read_json(run_cell(*plan(f"results_dir={tmp_path / 'straight'}")))


def stop_after(step, cell, site: Site):
    def on_progress(stage, done, total):
        if done == step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(cell, site, on_progress)
    return RunFolder(site.results_dir, cell)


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
    assert set(result["metrics"]) == {
        *("fid", "is", "density", "coverage", "cw_fid", "cw_density", "cw_coverage"),
        *("consistency", "accuracy"),
    }
    protocol = result["protocol"]
    assert (protocol["samples"], protocol["reference_images"], protocol["k"]) == (160, 160, 3)
    assert result["settings"]["method"]["network"]["width"] == 16
    assert result["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert {"commit", "hardware", "seconds"} <= result.keys()
    assert sorted(p.name for p in path.parent.glob("[!.]*")) == [
        "checkpoint-000000008.safetensors",
        *("labels.csv", "labels.html", "log.jsonl", "mistakes.png", "real.png", "result.json"),
        *("samples.png", "task.safetensors", "weights.safetensors"),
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


@pytest.mark.parametrize("damaged", [1, 2])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_a_damaged_checkpoint_falls_back_with_a_warning(plan, straight, caplog, damage, damaged):
    folder = stop_after(5, *plan())
    for path in newest_first(folder.path)[:damaged]:
        path.write_bytes(damage(path.read_bytes()))
    folder.log.write_text(folder.log.read_text() + '{"step": 6, "lo')
    assert read_json(run_cell(*plan()))["weights_sha256"] == straight["weights_sha256"]
    assert f"falling back to {'checkpoint-000000004' if damaged == 1 else 'step 0'}" in caplog.text
    assert [json.loads(x)["step"] for x in folder.log.read_text().splitlines()] == [*range(1, 9)]


def test_a_checkpoint_of_format_1_resumes(plan, caplog):
    cell, site = plan("method.network.width=4")
    folder = RunFolder(site.results_dir, cell).path
    shutil.copytree(TESTS / "stored" / folder.name, folder)
    with caplog.at_level("INFO"):
        stop_after(7, cell, site)
    assert "from step 4" in caplog.text
    assert load_tensors(newest_first(folder)[0])[0]["optimiser.0.0.step"] == 7
    assert read_json(run_cell(cell, site))["runtime"]["precision"] == "float32"


def test_a_pause_saves_at_the_next_step_or_chunk(plan, straight, monkeypatch):
    class Asked(StopRequest):
        requested = False

        def take(self):
            raise KeyboardInterrupt

    def paused_after(*moment):
        def on_progress(stage, done, total):
            pause.requested = (stage, done) == moment

        pause = Asked()
        with pytest.raises(KeyboardInterrupt):
            run_cell(cell, site, on_progress, pause)
        return RunFolder(site.results_dir, cell)

    cell, site = plan("checkpoint_seconds=999")
    assert [path.stem[-1] for path in newest_first(paused_after("training", 3).path)] == ["4"]
    monkeypatch.setattr("benchmark.evaluation.inference.PASSES_A_CALL", 40)
    (shard,) = paused_after("sampling", 40).shards.iterdir()
    assert len(load_tensors(shard)[0]["rows"]) == 80
    assert read_json(run_cell(cell, site))["weights_sha256"] == straight["weights_sha256"]


def test_threads_and_precision_are_those_of_the_first_start(plan, tmp_path):
    def weights(*settings):
        return read_json(run_cell(*plan(*settings)))["weights_sha256"]

    stop_after(3, *plan("precision=float32"))
    resumed = weights("precision=bfloat16", "threads=2")
    assert torch.get_num_threads() == 1
    assert resumed == weights("precision=float32", f"results_dir={tmp_path / 'a'}")
    assert resumed != weights("precision=bfloat16", f"results_dir={tmp_path / 'b'}")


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


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(plan):
    cell, site = plan("method=diverging")
    with pytest.raises(UserError, match=r"(?s)not finite at step 5.*checkpoint-000000004"):
        run_cell(cell, site)
    folder = RunFolder(site.results_dir, cell)
    assert folder.state() == "failed"
    assert "Traceback" in folder.error.read_text()
    assert newest_first(folder.path)[0].name == "checkpoint-000000004.safetensors"


def test_weights_that_are_not_finite_are_never_saved(plan, monkeypatch):
    def poison(self, batch, step, losses):
        if step.index == 2:
            next(self.parameters()).fill_(torch.nan)

    monkeypatch.setattr(Delta, "after_step", poison)
    with pytest.raises(UserError, match=r"(?s)weights are not finite.*checkpoint-000000002"):
        run_cell(*plan())


def test_a_write_cut_short_costs_no_checkpoint(plan, straight):
    def checkpoints():
        return {path: path.read_bytes() for path in folder.path.glob("*checkpoint*")}

    folder = stop_after(5, *plan())
    before, limits = checkpoints(), resource.getrlimit(resource.RLIMIT_FSIZE)
    half = min(map(len, before.values())) // 2  # room for the log, but not for a checkpoint
    resource.setrlimit(resource.RLIMIT_FSIZE, (half, limits[1]))
    try:
        with pytest.raises(OSError, match="checkpoint-000000006"):
            run_cell(*plan())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints() == before
    assert read_json(run_cell(*plan()))["weights_sha256"] == straight["weights_sha256"]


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


def test_states(plan):
    cell, site = plan()
    folder = RunFolder(site.results_dir, cell)
    assert folder.state() == "missing"
    with announcing_queue(site.results_dir, [cell.evaluation_id]):
        assert folder.state(queued_ids(site.results_dir)) == "queued"
    stop_after(3, cell, site)
    assert (folder.state(queued_ids(site.results_dir)), folder.logged_steps()) == ("interrupted", 3)
    with file_lock(folder.lock, "the cell"):
        assert folder.state() == "running"
    folder.record_failure("it broke")
    assert (folder.state(), folder.failure()) == ("failed", "it broke")
    run_cell(cell, site)
    assert (folder.state(), folder.failure()) == ("done", None)


def test_the_pool_has_a_worker_a_gpu_or_shares_out_the_cores(plan, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    site, gpus = plan()[1], ["cuda:0", "cuda:1"]
    assert slots(site, gpus) == gpus
    assert slots(replace(site, workers=3), gpus) == [*gpus, "cuda:0"]
    assert slots(replace(site, max_jobs=1), gpus) == ["cuda:0"]
    assert [len(slots(replace(site, threads=n), ["cpu"])) for n in (1, 3, 16)] == [8, 2, 1]


def test_a_lone_last_quick_cell_starts_with_the_others(plan, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(2), raising=False)
    cell, site = plan()
    assert [len(slots(site, ["cpu"], [cell] * n)) for n in (2, 3, 4)] == [2, 3, 2]
    assert len(slots(site, ["cpu"], [cell, cell, replace(cell, profile="small")])) == 2
    assert len(slots(site, ["cuda:0", "cuda:1"], [cell] * 3)) == 2
    for limit in ("workers", "max_jobs"):
        assert len(slots(replace(site, **{limit: 2}), ["cpu"], [cell] * 3)) == 2
