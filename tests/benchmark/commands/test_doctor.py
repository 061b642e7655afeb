"""`doctor` on one machine, sound and with planted faults. tests/slurm/ has it on a cluster."""

import errno
import os
import re
import shutil
from types import SimpleNamespace

import pytest
import torch
from helpers import NARROW, TINY, read_json

from benchmark import doctor
from benchmark.errors import UserError, explain
from benchmark.training import gpu_driver
from benchmark.training.runtime import devices

SWEEP = ["+grid=demo", "site=local", "dataset=bars", "methods=[vanilla,delta]", *TINY, NARROW]


@pytest.fixture
def examine(tmp_path, cache, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("PATH", str(tmp_path))  # so that no real nvidia-smi answers

    def examine(*settings):
        status = doctor.main([*SWEEP, cache, "download=false", *settings])
        said = capsys.readouterr().out
        failed = re.findall(r"^FAILED  (\w+)", said, re.MULTILINE)
        assert status == bool(failed)
        return failed, said

    return examine


def with_driver(folder, version):
    (program := folder / "nvidia-smi").write_text(f"#!/bin/sh\necho {version}\necho {version}\n")
    program.chmod(0o755)


def test_a_sound_machine_passes_and_keeps_no_file(examine, tmp_path):
    failed, said = examine()
    assert (failed, said.count("\nok "), list(tmp_path.iterdir())) == ([], 6, [])


def test_each_trial_runs_the_costliest_cell_anew(examine, tmp_path):
    for _ in range(2):
        assert examine("trial=true", "device=cpu")[0] == []
    results = [read_json(path) for path in tmp_path.glob("results/*/result.json")]
    assert sorted((x["method"], x["seed"]) for x in results) == [("vanilla", 0), ("vanilla", 1)]
    assert not (tmp_path / "reports").exists()


def test_an_old_driver(examine, tmp_path, monkeypatch):
    with_driver(tmp_path, "535.104.05")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    failed, said = examine("trial=true")
    assert failed == ["torch", "GPU"]
    assert "needs driver 580, and this one is 535" in said
    with pytest.raises(UserError, match="make install TORCH=cu126"):
        devices("auto")
    assert (devices("cpu"), examine("device=cpu")[0]) == (["cpu"], [])


@pytest.mark.parametrize(
    ("cuda", "driver", "advice"),
    [
        (None, 590, "without CUDA.\nRun `make install TORCH=cu130`"),
        ("12.6", 470, "TORCH=cu118"),
        ("12.6", 418, "Update the driver"),
        ("12.6", 525, "CUDA_VISIBLE_DEVICES"),
        ("13.0", None, "no NVIDIA driver"),
    ],
)
def test_the_advice_suits_the_driver(monkeypatch, cuda, driver, advice):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(gpu_driver, "driver_version", lambda: driver)
    assert advice in gpu_driver.why_no_gpu()


def test_a_full_gpu(examine, monkeypatch):
    monkeypatch.setattr("benchmark.diagnostics.site_checks.devices", lambda _: ["cuda:0"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A100")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 40 * 10**9))
    failed, said = examine("dataset=fashion_mini", "extractor=none")
    assert (failed, "lower method.network.width" in said) == (["GPU"], True)


def test_a_full_disk(examine, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    failed, said = examine("dataset=fashion_mini", "extractor=none")
    assert (failed[0], "name another results_dir" in said) == ("disk", True)


def test_a_folder_that_cannot_be_written(examine, tmp_path, monkeypatch):
    (tmp_path / "theirs").mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: path.name != "theirs")  # root writes anywhere
    failed, said = examine("reports_dir=theirs/reports")
    assert (failed, "Name another reports_dir" in said) == (["disk"], True)


def test_a_file_system_without_locks(examine, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    failed, said = examine("extractor=none")
    assert (failed, "that has flock" in said) == (["locks"], True)


def test_missing_data(examine):
    failed, said = examine("dataset=cifar10", "data_dir=nowhere")
    assert (failed, "Put that file in nowhere" in said) == (["data"], True)


def test_missing_weights(examine):
    failed, said = examine("extractor=inception")
    assert (failed, "inception_file=PATH" in said) == (["weights"], True)


def test_running_out_of_memory_names_what_to_lower():
    with pytest.raises(RuntimeError) as on_the_host:
        torch.empty(2**60, dtype=torch.uint8)
    for error in (on_the_host.value, MemoryError(), torch.OutOfMemoryError("CUDA out of memory")):
        cause, fix = explain(error).splitlines()
        assert cause.endswith("is out of memory.")
        assert "micro_batch" in fix
    assert explain(RuntimeError("a fault in code")) is None
