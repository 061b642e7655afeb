"""What `doctor` finds out from a real SLURM."""

import re

import pytest
from helpers import read_json
from test_submission import DEMO


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra.launcher.partition=gpus", "Did you mean gpu?"),
        ("hydra.launcher.gres=gpu:h100:1", "--gres=gpu:h100:1"),
        ("hydra.launcher.partition=closed", "partition closed is down"),
        ("hydra.launcher.mem_gb=9000", "--mem=9000GB"),
    ],
)
def test_the_doctor_names_what_slurm_would_refuse(desk, slurm, setting, message):
    said = desk.run("doctor", *DEMO, setting, "trial=true", expect=1).stdout
    assert re.findall(r"FAILED  (\w+)", said) == ["SLURM"]
    assert message in said, said
    assert not slurm.jobs()


def test_the_doctors_trial_is_a_job_whose_speed_the_estimates_then_use(desk, slurm):
    argv = [*DEMO, "methods=[delta]", "device=cpu"]
    assert desk.run("doctor", *argv, "trial=true").stdout.endswith("All passed.\n")
    (result,) = map(read_json, desk.folder.glob("results/*/result.json"))
    assert result["slurm_job"]
    (cell,) = desk.cells(*argv)
    assert (cell["state"], cell["estimated_from"]) == ("missing", "measured")
