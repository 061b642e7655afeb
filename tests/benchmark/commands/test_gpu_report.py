"""The report on a GPU, in the form that a CPU can run."""

import json
import multiprocessing
import time
from functools import partial

import pytest
from helpers import cell_and_site, read_json
from manual import load_filler

from benchmark import gpu, sweep
from benchmark.config.cost import pass_flop
from benchmark.diagnostics import gpu_report
from benchmark.errors import UserError


@pytest.fixture
def argv(tmp_path, cache):
    return [f"results_dir={tmp_path}", cache, "device=cpu", "methods=[delta,ce]", "workers=1"]


def test_it_times_the_steps_and_tries_the_methods(argv, tmp_path, capsys, monkeypatch):
    assert gpu.main([*argv, "minutes=60"]) == 0
    report = read_json(tmp_path / "cpu_report.json")
    assert report["methods"] == {"delta": "sym40", "ce": "sym40"}
    assert (report["failed"], report["left_out"], report["site"]) == ({}, [], {})
    for method in ("edm", "delta_fast", "delta"):
        assert report["throughput"][method].keys() == {"plain", "eager"}
    assert "Ran and resumed exactly: 2 methods" in capsys.readouterr().out
    assert not (tmp_path / "gpu_report.json").exists()

    (tmp_path / "gpus").mkdir()
    (tmp_path / "cpu_report.json").rename(tmp_path / "gpus/sent.json")
    monkeypatch.setitem((gpus := load_filler().gpus).__globals__, "REFERENCE", tmp_path)
    _, (_, ran, failed, _, tuned, compiled) = gpus([["heading"]])
    assert (ran, failed, compiled) == ("2", "0", "-")
    speed = report["throughput"]["delta"]["eager"]["images_per_second"]
    assert float(tuned) == pytest.approx(speed, rel=0.01)


def test_what_there_is_no_time_for_is_named(argv, tmp_path, capsys):
    assert gpu.main([*argv, "minutes=1e-9"]) == 0
    assert "methods ce" in read_json(tmp_path / "cpu_report.json")["left_out"]
    assert "Left out, for want of minutes=: matmul_tflops" in capsys.readouterr().out


def test_a_failure_is_reported_and_stops_no_other_task(argv, tmp_path, monkeypatch, capsys):
    tasks = {("methods", "a"): partial(int, "one"), ("methods", "b"): partial(str, "fine")}
    monkeypatch.setattr(gpu_report, "_phases", lambda *_: [(tasks, 1)])
    assert gpu.main(argv) == 1
    assert read_json(tmp_path / "cpu_report.json")["methods"] == {"b": "fine"}
    assert "FAILED  methods a: ValueError" in capsys.readouterr().out


def test_a_task_that_outlasts_the_time_is_killed():
    before = multiprocessing.active_children()
    tasks = {(name,): partial(time.sleep, 3600) for name in "abc"}
    assert not list(gpu_report._results(tasks, 1, time.monotonic() + 0.5))
    assert set(multiprocessing.active_children()) <= set(before)


def test_estimates_take_its_speeds_unless_others_are_typed(tmp_path, cache, capsys):
    def hours(*typed):
        grid = ["+grid=ambiguous", "profile=paper", "datasets=cifar10", "methods=delta", cache]
        sweep.main([*grid, f"results_dir={tmp_path}", "dry_run=true", "format=json", *typed])
        return json.loads(capsys.readouterr().out)[0]["estimated_gpu_hours"]

    guessed = hours()
    cell = cell_and_site("profile=paper", "dataset=cifar10", "annotation=sym40", "method=delta")[0]
    measured = {
        "throughput": {"delta": {"eager": {"precision": "bfloat16", "tflops": 200.0}}},
        "sampler_passes_per_second": {"eager": 30e12 / pass_flop(cell)},
    }
    speeds = gpu_report._speeds(measured, cell)
    (tmp_path / "gpu_report.json").write_text(json.dumps({"site": speeds}))
    assert hours() == pytest.approx(guessed / 2, rel=1e-3)
    assert hours("bfloat16_tflops=100", "float32_tflops=15") == guessed
    (tmp_path / "gpu_report.json").write_text("{")
    with pytest.raises(UserError, match=r"gpu_report\.json is damaged"):
        hours()


@pytest.mark.parametrize("typed", ["methods=[probe]", "minutes=0", "steps=3"])
def test_a_wrong_setting_is_refused(typed):
    with pytest.raises(UserError, match=typed.partition("=")[0]):
        gpu.main([typed])
