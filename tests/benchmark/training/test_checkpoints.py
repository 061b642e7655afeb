"""One cell's training, through stops and damage."""

import json
import resource

import pytest
import torch
from helpers import DELTA_ON_BARS, cell_and_site, digests, read_json
from stopping import stop_after

from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import StopRequest
from benchmark.support.tensor_files import load_tensors
from benchmark.training.checkpoints import newest_first
from delta_core import Delta

pytestmark = pytest.mark.usefixtures("no_label_review")


@pytest.fixture(scope="module")
def straight(tmp_path_factory, cache):
    """The result of `plan`'s cell when nothing stops it."""
    folder = tmp_path_factory.mktemp("straight")
    return read_json(run_cell(*cell_and_site(*DELTA_ON_BARS, cache, f"results_dir={folder}")))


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
        return digests(folder.path.glob("*checkpoint*"))

    folder = stop_after(5, *plan())
    before, limits = checkpoints(), resource.getrlimit(resource.RLIMIT_FSIZE)
    half = min(path.stat().st_size for path in before) // 2  # room for the log alone
    resource.setrlimit(resource.RLIMIT_FSIZE, (half, limits[1]))
    try:
        with pytest.raises(OSError, match="checkpoint-000000006"):
            run_cell(*plan())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints() == before
    assert read_json(run_cell(*plan()))["weights_sha256"] == straight["weights_sha256"]
