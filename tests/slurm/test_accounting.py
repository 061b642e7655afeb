"""A site that keeps accounts, limits submissions, and warns before it pre-empts."""

import getpass
import os

import pytest
from cluster import wait_until
from helpers import start

pytestmark = pytest.mark.xdist_group("accounting")  # so that one database is enough
ACCOUNTING = True
NAIVE = ["+grid=demo", "site=slurm", "methods=[naive]"]


@pytest.fixture(autouse=True)
def _two_jobs_a_user(slurm):
    user = getpass.getuser()
    slurm("sacctmgr", "-i", "add", "user", user, "account=root", check=False)
    slurm("sacctmgr", "-i", "modify", "user", user, "set", "MaxSubmitJobs=2", check=False)
    wait_until(lambda: "MaxSubmitJobs=2" in slurm("scontrol", "show", "assoc_mgr"))


def test_a_submit_limit_lets_a_part_through(desk, slurm):
    argv = [*NAIVE, "seeds=[0,1,2,3]"]
    first = desk.run("sweep", *argv, "hydra.launcher.additional_parameters.hold=true")
    assert "2 of 4 submitted, 2 left" in first.stdout
    assert "Left: bars random naive seed=3" in first.stdout
    assert "AssocMaxSubmitJobLimit" in first.stderr
    assert [cell["state"] for cell in desk.cells(*argv)] == ["queued"] * 2 + ["missing"] * 2

    slurm("scontrol", "release", ",".join(slurm.jobs()))
    desk.run("sweep", *argv, "wait=true")
    assert len(desk.hashes()) == len(list(desk.folder.glob("results/*/slurm/*.sh"))) == 4
    assert "± " in (desk.folder / "reports/demo.md").read_text()


def test_waiting_outlasts_other_jobs_that_fill_the_limit_and_stops_at_a_cancel(desk, slurm):
    others = [slurm("sbatch", "--parsable", "--hold", "--wrap=true") for _ in range(2)]
    argv = [*NAIVE, "seeds=[0,1]", "hydra.launcher.partition=closed"]
    with desk.start("sweep", *argv, "wait=true", starter=start) as sweep:
        try:
            while "Waiting." not in sweep.stderr.readline():
                assert sweep.poll() is None
            slurm("scancel", others[0])
            while "seed=0: queued" not in sweep.stderr.readline():
                assert sweep.poll() is None
            slurm("scancel", slurm.jobs()[-1])
            assert "seed=1: held back" in sweep.communicate(timeout=600)[1]
        finally:
            sweep.kill()
    assert (sweep.returncode, slurm.jobs()) == (1, others[1:])


def test_sacct_explains_a_job_that_squeue_has_forgotten(desk, slurm):
    desk.run("sweep", *NAIVE, "hydra.launcher.partition=closed")
    job = slurm.jobs()[0]
    slurm.clear()
    wait_until(lambda: not slurm("squeue", "-h", "--all", "--states=all"))
    assert [cell["reason"] for cell in desk.cells(*NAIVE)] == [f"job {job} was cancelled"]


def test_pre_emption_that_sends_both_signals(desk, slurm, undisturbed):
    slow = desk.dawdle()
    desk.run("sweep", *NAIVE, "methods=[paced]")
    slurm("scancel", slurm.jobs()[1])  # the report's job, which has the other place
    desk.wait_for("training", beyond=1)
    slurm("sbatch", "-p", "urgent", "--gres=gpu:a100:4", "-o", os.devnull, "--wrap=sleep 1")
    wait_until(lambda: "Saved" in desk.logs())
    slow.unlink()
    slurm.drain()
    assert "Resuming" in desk.logs()
    assert desk.hashes() == {("paced", 0): undisturbed["delta", 0]}


def test_the_doctor_names_an_account_or_a_time_that_the_site_refuses(desk, slurm):
    said = desk.run("doctor", *NAIVE, "hydra.launcher.account=nobody", expect=1).stdout
    assert "FAILED  SLURM" in said
    assert "Invalid account" in said
    limit = ("sacctmgr", "-i", "modify", "user", getpass.getuser(), "set")
    slurm(*limit, "MaxWall=60")
    try:
        wait_until(lambda: "MaxWallPJ=60" in slurm("scontrol", "show", "assoc_mgr"))
        desk.run("doctor", *NAIVE, "hydra.launcher.timeout_min=60", expect=0)
        said = desk.run("doctor", *NAIVE, "hydra.launcher.timeout_min=61", expect=1).stdout
        assert "Write hydra.launcher.timeout_min=60." in said
    finally:
        slurm(*limit, "MaxWall=-1")
        wait_until(lambda: "MaxWallPJ=60" not in slurm("scontrol", "show", "assoc_mgr"))
