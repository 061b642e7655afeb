"""Whatever befalls a job, its cell ends with the weights of an undisturbed run.

Checkpoints on the timer are off, so each resume here is from a save that a signal caused.
"""

import os
import re
import signal
from pathlib import Path

import pytest
from cluster import wait_until
from helpers import read_json

PACED = ["+grid=demo", "site=slurm", "methods=[paced]"]
THREE_CHUNKS = "evaluation.samples_per_class=330"  # of 640 samples


def training(desk, slurm, *argv):
    """A job in the middle of its training, and the file that keeps it there."""
    slow = desk.dawdle()
    desk.run("sweep", *PACED, *argv)
    desk.wait_for("training", beyond=1)
    return slurm.jobs()[0], slow


def finishes(desk, slurm, undisturbed, job, slow):
    wait_until(lambda: int(slurm.field(job, "Restarts")))
    wait_until(lambda: slurm.field(job, "JobState") != "COMPLETING")  # the first run has gone
    slow.unlink()
    slurm.drain()
    logs = desk.logs()
    assert desk.hashes() == {("paced", 0): undisturbed["delta", 0]}, logs
    assert slurm.field(job, "JobState") == "COMPLETED"
    assert (desk.folder / "reports/demo.tex").is_file()  # the report waited for the restart
    return logs


def resumed_where_it_saved(logs):
    saved, resumed = (re.findall(rf"{word} step (\d+)", logs) for word in ("at", "from"))
    return saved == resumed != []


def test_the_real_time_limit(desk, slurm, undisturbed):
    """It is brought near only once the job trains, however long a busy machine takes over that."""
    limit = ["hydra.launcher.timeout_min=10", "hydra.launcher.signal_delay_s=300"]
    job, slow = training(desk, slurm, *limit)
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    wait_until(lambda: slurm.field(job, "Restarts") == "1")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=10")
    assert resumed_where_it_saved(finishes(desk, slurm, undisturbed, job, slow))


@pytest.mark.parametrize("partition", ["gpu", "graced"])
def test_pre_emption(desk, slurm, undisturbed, partition):
    job, slow = training(desk, slurm, f"hydra.launcher.partition={partition}")
    slurm("sbatch", "-p", "urgent", "--gres=gpu:a100:4", "-o", os.devnull, "--wrap=sleep 1")
    assert resumed_where_it_saved(finishes(desk, slurm, undisturbed, job, slow))


def test_scontrol_requeue(desk, slurm, undisturbed):
    job, slow = training(desk, slurm)
    (cell,) = desk.cells(*PACED)
    assert (cell["state"], cell["stage"], cell["job_id"]) == ("running", "training", job)
    steps_left = cell["steps"] - cell["step"]
    assert 0 < steps_left < 120
    assert cell["seconds_left"] >= steps_left  # it sleeps a second a step
    slurm("scontrol", "requeue", job)
    assert "Nothing to submit" in desk.run("sweep", *PACED).stdout
    assert resumed_where_it_saved(finishes(desk, slurm, undisturbed, job, slow))


def test_a_warning_in_the_evaluation(desk, slurm, undisturbed):
    slow = desk.dawdle("slow-sampling")
    desk.run("sweep", *PACED, THREE_CHUNKS)
    desk.wait_for("sampling")
    slurm("scancel", "--signal=USR2", job := slurm.jobs()[0])
    logs = finishes(desk, slurm, undisturbed, job, slow)
    assert "Saved the sampling at image 1280" in logs
    assert "Resuming the sampling at image 1280" in logs


def test_a_warning_that_no_loop_answers_in_time(desk, slurm, undisturbed):
    slow = desk.dawdle("slow-sampling")
    desk.run("sweep", *PACED, THREE_CHUNKS, "hydra.launcher.signal_delay_s=2")
    desk.wait_for("sampling")
    slurm("scancel", "--signal=USR2", job := slurm.jobs()[0])
    assert "Saved" not in finishes(desk, slurm, undisturbed, job, slow)


def test_kill_9(desk, slurm, undisturbed):
    job, slow = training(desk, slurm, "checkpoint_seconds=0")
    for line in slurm("scontrol", "listpids", f"{job}.0").splitlines()[1:]:
        if b"submitit" in Path("/proc", pid := line.split()[0], "cmdline").read_bytes():
            os.kill(int(pid), signal.SIGKILL)
    slurm.drain()
    (cell,) = desk.cells(*PACED)
    assert (cell["state"], "Killed" in cell["reason"]) == ("failed", True)
    slow.unlink()
    desk.run("sweep", *PACED, "wait=true")
    assert "Resuming" in desk.logs()
    assert desk.hashes() == {("paced", 0): undisturbed["delta", 0]}


def test_scancel_stays_cancelled_and_the_next_command_resumes(desk, slurm, undisturbed):
    job, slow = training(desk, slurm)
    slurm("scancel", job)
    slurm.drain()
    slow.unlink()
    assert (slurm.field(job, "JobState"), slurm.field(job, "Restarts")) == ("CANCELLED", "0")
    (cell,) = desk.cells(*PACED)
    assert (cell["state"], cell["reason"]) == ("interrupted", f"job {job} was cancelled")
    desk.run("sweep", *PACED, "wait=true")
    assert resumed_where_it_saved(desk.logs())
    assert desk.hashes() == {("paced", 0): undisturbed["delta", 0]}
    assert read_json(desk.folder / cell["folder"] / "result.json")["slurm_job"] != job


def test_running_out_of_requeues_is_a_failure_that_says_so(desk, slurm):
    limits = ["hydra.launcher.timeout_min=10", "hydra.launcher.max_num_timeout=0"]
    job, _ = training(desk, slurm, *limits)
    slurm("scancel", "--signal=USR2", job)
    slurm.drain()
    (cell,) = desk.cells(*PACED)
    assert (cell["state"], slurm.field(job, "JobState")) == ("failed", "FAILED")
    assert "max_num_timeout" in cell["reason"]
    assert list(desk.folder.glob("results/*/checkpoint-*"))
