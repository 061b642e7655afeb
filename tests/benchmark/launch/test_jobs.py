"""Reading SLURM's words, lanes, and frozen code. tests/slurm/ has all that needs a scheduler."""

import math
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import cell_and_site
from hypothesis import given
from hypothesis import strategies as st

from benchmark.launch.slurm.code_snapshot import freeze
from benchmark.launch.slurm.resources import parse_minutes
from benchmark.launch.slurm.submit import Lanes
from benchmark.runs.slurm_jobs import Job, Jobs, parse_queue
from benchmark.runs.status import describe_ending
from benchmark.support.revision import commit

CELL = ("annotation=sym40", "method=delta")


@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59))
def test_sinfos_time_limits(days, hours, minutes):
    assert parse_minutes(f"{days}-{hours:02}:{minutes:02}:00") == (days * 24 + hours) * 60 + minutes
    assert parse_minutes(f"{hours}:{minutes:02}:00") == hours * 60 + minutes
    assert (parse_minutes(f"{minutes}:00"), parse_minutes("infinite")) == (minutes, math.inf)


@given(st.text())
def test_another_programs_job_name_hides_no_job(name):
    ours = "12|PENDING|Dependency|afterany:9(unfulfilled),afterany:10(unfulfilled)|ours"
    jobs = parse_queue(f"7_[1-3]|RUNNING|None|(null)|{name}\n{ours}\n")
    assert jobs[-1] == Job("12", "ours", "PENDING", "Dependency", ("9", "10"))


@pytest.fixture(scope="module")
def cell():
    return cell_and_site(*CELL)[0]


@given(words=st.lists(st.text(), max_size=4))
def test_any_names_make_a_plain_job_name_that_is_found_again(tmp_path_factory, cell, words):
    here = tmp_path_factory.getbasetemp()
    tag = Jobs(here).cell_tag(cell)
    job = Job("1", tag.name(words), "A_STATE_OF_A_LATER_SLURM")
    assert re.fullmatch(r"[\w.-]+", job.name, re.ASCII)
    assert Jobs(here, [job]).live(tag) == job
    assert Jobs(here, [replace(job, state="FAILED")]).live(tag) is None
    assert Jobs(here / "other", [job]).of_cells() == []


@given(st.integers(1, 4), st.lists(st.sampled_from(["submit", "finish", "cancel"])), st.randoms())
def test_lanes_never_let_more_run_than_the_cap(cap, events, random):
    after = {}
    for number, event in enumerate(events):
        running = [job for job, earlier in after.items() if not earlier]
        if event == "submit":
            lanes = Lanes(
                cap, [Job(job, "", "PENDING", after=tuple(x)) for job, x in after.items()]
            )
            for job in (f"{number}-{one}" for one in range(random.randint(1, 4))):
                after[job] = lanes.ahead()
                lanes.join(job, random.random())
        elif after:
            gone = random.choice(running if event == "finish" else list(after))
            after = {job: [x for x in xs if x != gone] for job, xs in after.items() if job != gone}
        assert sum(not earlier for earlier in after.values()) <= cap


def test_lanes_are_filled_evenly_and_wait_for_an_uncapped_sweep():
    lanes = Lanes(2, [])
    for job, load in [("long", 3), ("a", 1), ("b", 1)]:
        lanes.join(job, load)
    assert lanes.ahead() == ["a", "b"]
    uncapped = [Job(str(number), "", "RUNNING") for number in range(4)]
    assert sorted(Lanes(2, uncapped).ahead()) == ["0", "2", "3"]
    assert Lanes(None, uncapped).ahead() == []


START = "submitit INFO (2026-01-01) - Starting with JobEnvironment(job_id=5)"
STOP = "slurmstepd: error: *** JOB 5 ON n CANCELLED AT 2026-01-01T00:00:00"
OUTLIVED = [
    "srun: error: n: task 1: Killed",
    "[rank0]: RuntimeError: gloo: Connection closed by peer",
    "srun: error: n: task 0: Exited with exit code 1",
]


@pytest.mark.parametrize(
    ("job_state", "log", "state", "reason"),
    [
        (None, [START, f"{STOP} DUE TO TIME LIMIT ***"], "interrupted", "time limit"),
        (None, [START, f"{STOP} ***"], "interrupted", "was cancelled"),
        (None, [], "interrupted", "without starting"),
        (None, [f"{STOP} ***", START, "srun: error: n: task 0: Killed"], "failed", "Killed"),
        ("FAILED", [START, "slurmstepd: error: Detected 1 oom-kill event(s)"], "failed", "mem_gb"),
        ("FAILED", [START, *OUTLIVED], "failed", "task 1: Killed"),
        ("FAILED", [], "failed", "Can the nodes write"),
        ("NODE_FAIL", [START], "interrupted", "lost its node"),
    ],
)
def test_an_ending_is_explained_with_or_without_sacct(job_state, log, state, reason):
    said = describe_ending(job_state, log)
    assert (said[0], reason in said[1]) == (state, True)


def test_frozen_code_has_the_users_modules_their_data_and_the_commit(tmp_path, monkeypatch):
    (tmp_path / "space/inner").mkdir(parents=True)
    (tmp_path / "helper.py").write_text("WORD = 'frozen'\n")
    (tmp_path / "space/inner/own.py").write_text("from helper import WORD\n")
    (tmp_path / "space/inner/data.txt").write_text("beside")
    monkeypatch.syspath_prepend(tmp_path)
    cell, _ = cell_and_site(*CELL)
    cells = [replace(cell, dataset=replace(cell.dataset, target="space.inner.own.load"))]
    code = freeze(cells, into := tmp_path / "results/code")
    assert freeze(cells, into) == code
    (tmp_path / "helper.py").write_text("WORD = 'edited'\n")
    assert freeze(cells, into) != code

    script = (
        f"import sys, pathlib; sys.path[:0] = {list(map(str, code))}\n"
        "from space.inner import own; from benchmark.support import revision\n"
        "print(own.WORD, pathlib.Path(own.__file__).with_name('data.txt').read_text())\n"
        "print(revision.commit(), revision.CHECKOUT)"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out.splitlines() == ["frozen beside", f"{commit()} {code[0]}"]
