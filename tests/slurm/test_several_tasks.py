"""A cell of two tasks ends with the weights of an undisturbed one, whatever befalls its job."""

import os
import signal
from pathlib import Path

import pytest
from cluster import wait_until
from conftest import SHORT, Desk
from helpers import read_json
from test_survival import PACED, finishes, resumed_where_it_saved, training

TWO = ["world_size=2", "device=cpu", "hydra.launcher.gres=gpu:a100:1"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, cache):
    local = Desk(tmp_path_factory.mktemp("undisturbed"), [*SHORT, cache])
    local.run("sweep", "+grid=demo", "site=local", "methods=[delta]", *TWO[:2])
    return local.hashes()


def test_the_time_limit_and_then_a_requeue(desk, slurm, undisturbed):
    limit = ["hydra.launcher.timeout_min=10", "hydra.launcher.signal_delay_s=300"]
    job, slow = training(desk, slurm, *TWO, *limit)
    assert slurm.field(job, "NumTasks") == "2"
    assert slurm.field(job, "TresPerNode").endswith("gpu:a100:2")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    wait_until(lambda: slurm.field(job, "Restarts") == "1")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=10")
    wait_until(lambda: "Resuming" in desk.logs())
    slurm("scontrol", "requeue", job)
    wait_until(lambda: slurm.field(job, "Restarts") == "2")
    finishes(desk, slurm, undisturbed, job, slow)
    (leaders,) = desk.folder.glob("results/*/slurm/*_0_log.out")
    assert resumed_where_it_saved(leaders.read_text())
    assert leaders.read_text().count("Resuming") == 2
    assert read_json(leaders.parents[1] / "result.json")["world_size"] == 2


def test_a_dead_rank_ends_the_job_and_the_next_resumes(desk, slurm, undisturbed):
    job, slow = training(desk, slurm, *TWO, "checkpoint_seconds=0")
    for line in slurm("scontrol", "listpids", f"{job}.0").splitlines()[1:]:
        if b"SLURM_PROCID=1\0" in Path("/proc", pid := line.split()[0], "environ").read_bytes():
            os.kill(int(pid), signal.SIGKILL)
    slurm.drain()
    (cell,) = desk.cells(*PACED)
    assert (cell["state"], "Killed" in cell["reason"]) == ("failed", True), cell["reason"]
    slow.unlink()
    desk.run("sweep", *PACED, *TWO, "wait=true")
    assert "Resuming" in desk.logs()
    assert desk.hashes() == {("paced", 0): undisturbed["delta", 0]}


def test_a_method_that_cannot_be_split_is_not_submitted(desk, slurm):
    grid = ["+grid=table3", "annotations=[random]", "methods=[delta,pico]", "profile=quick"]
    assert "method pico needs" in desk.run("sweep", *grid, "site=slurm", *TWO, expect=2).stderr
    assert slurm.jobs() == []
