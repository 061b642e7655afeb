"""The paper profile as a user starts it, with the full network, from download to table."""

import math
import shutil
import time

import official
import pytest
import torch
from helpers import CONFIGS, TINY, read_json, run, start

from benchmark.tensor_files import load_tensors
from benchmark.training.checkpoints import newest_first
from delta_core.networks.dropout import rows_of_batch, shared_dropout

FIRST_CHECKPOINT = "results/*/checkpoint-000000001.safetensors"
REDUCED = [
    *("steps=2", "batch_size=2", "evaluation.classes=2", "evaluation.samples_per_class=2"),
    *("evaluation.k=1", "evaluation.sampler_steps=2", "evaluation.noise_levels=1"),
    "evaluation.accuracy_images=1",
]


@pytest.mark.parametrize(
    ("dataset", "annotation", "method", "parameters"),
    [
        ("cifar10", "asym40", "delta", 55_734_147),
        ("fashion_mnist", "labels10", "vanilla", 54_408_833),
        ("imagenette", "class_dependent", "delta", 61_805_827),
        ("cifar10n", "real", "delta", 55_734_147),
        ("plcifar10", "real", "delta", 55_734_147),
        ("cifar100n", "real", "delta", 55_745_667),
    ],
)
def test_two_steps_and_an_evaluation(
    tmp_path, mirror, inception, threads, dataset, annotation, method, parameters
):
    pins = official.write_dataset(dataset, mirror.folder)
    shutil.copy(inception.nvidias, mirror.folder)
    cell = [f"dataset={dataset}", f"annotation={annotation}", f"method={method}", "profile=paper"]
    machine = [f"mirror={mirror.url}", "cache_dir=cache", "device=cpu", threads]
    machine.append("checkpoint_seconds=0")
    if dataset != "cifar10":  # finding the size takes a quarter of a cell's passes, so one does it
        machine.append("micro_batch=1")
    with start("train", *cell, *REDUCED, *pins, *machine, cwd=tmp_path) as process:
        # Adam's moments are in the first step's checkpoint, which a finished cell drops.
        while process.poll() is None and not any(tmp_path.glob(FIRST_CHECKPOINT)):
            time.sleep(0.1)
        for first in tmp_path.glob(FIRST_CHECKPOINT):
            (tmp_path / "results/first").hardlink_to(first)
        out, err = process.communicate(timeout=3600)
    assert process.returncode == 0, err
    assert sorted(mirror.requests) == sorted(path.name for path in mirror.folder.iterdir())
    assert "FID" in out

    (path,) = tmp_path.glob("results/*/result.json")
    assert read_json(path)["runtime"]["micro_batch"] == 1
    metrics = read_json(path)["metrics"]
    assert len(metrics) == 9
    assert all(map(math.isfinite, metrics.values()))
    assert metrics["fid"] > 0
    (kept,) = newest_first(path.parent)
    assert kept.stat().st_size == pytest.approx(8 * parameters, rel=0.01)
    tensors, _ = load_tensors(tmp_path / "results/first")
    moments = [x for name, x in tensors.items() if name.endswith(".exp_avg")]
    assert sum(x.numel() for x in moments) == parameters
    assert all(x.any() for x in moments), "a layer got no gradient"
    shutil.rmtree(tmp_path / "results")  # pytest keeps its folders, and this one holds a gigabyte


@pytest.mark.parametrize(
    ("dataset", "annotation", "method"),
    [
        ("cifar10", "asym40", "elr"),
        ("cifar10", "random", "pico"),
        ("fashion_mnist", "labels10", "comatch"),
    ],
)
def test_two_steps_of_a_classifier(tmp_path, mirror, threads, dataset, annotation, method):
    pins = official.write_dataset(dataset, mirror.folder)
    cell = [f"dataset={dataset}", f"annotation={annotation}", f"method={method}", "profile=paper"]
    machine = [f"mirror={mirror.url}", "cache_dir=cache", "device=cpu", threads]
    reduced = ["steps=2", "batch_size=8", "evaluation.accuracy_images=4"]
    done = run("train", *cell, *reduced, *pins, *machine, cwd=tmp_path, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert "WRN-40-10" in done.stdout
    (path,) = tmp_path.glob("results/*/result.json")
    assert list(read_json(path)["metrics"]) == ["accuracy"]
    copies = 1 if method == "elr" else 2
    kept_bytes = newest_first(path.parent)[0].stat().st_size
    assert kept_bytes == pytest.approx(4 * copies * 55_841_754, rel=0.03)
    shutil.rmtree(tmp_path / "results")


@pytest.mark.parametrize("method", ["sbdc", "delta_fast"])
def test_two_steps_of_another_diffusion_method(tmp_path, mirror, threads, method):
    pins = official.write_dataset("cifar10", mirror.folder)
    cell = ["dataset=cifar10", "annotation=sym40", f"method={method}", "profile=paper"]
    machine = [f"mirror={mirror.url}", "cache_dir=cache", "device=cpu", threads]
    argv = [*CONFIGS, *cell, *REDUCED, "extractor=pixels", *pins, *machine]
    done = run("train", *argv, cwd=tmp_path, timeout=1200)
    assert done.returncode == 0, done.stderr
    (path,) = tmp_path.glob("results/*/result.json")
    assert {"cw_fid", "accuracy"} <= read_json(path)["metrics"].keys()
    shutil.rmtree(tmp_path / "results")


def test_compiled_training_follows_eager_training(tmp_path, monkeypatch):
    network = ["width=4", "multipliers=[1]", "dropout=0.0"]
    cell = [
        "dataset=bars",
        "annotation=random",
        "method=delta",
        "extractor=pixels",
        "profile=small",
    ]
    argv = [*TINY, *cell, *(f"method.network.{setting}" for setting in network)]
    argv += ["cache_dir=cache", "device=cpu", "precision=float32", "micro_batch=4"]
    results = []
    for compiled in ("true", "false"):
        options = [f"compile={compiled}", f"results_dir={compiled}"]
        done = run("train", *argv, *options, cwd=tmp_path, timeout=1200)
        assert done.returncode == 0, done.stderr
        results += map(read_json, tmp_path.glob(f"{compiled}/*/result.json"))
    compiled, eager = results
    assert compiled["weights_sha256"] != eager["weights_sha256"]  # so other kernels did run
    assert compiled["metrics"]["fid"] == pytest.approx(eager["metrics"]["fid"], rel=1e-2)

    monkeypatch.setenv("CXX", str(tmp_path / "no compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "no kernels"))
    done = run("train", *argv, "compile=true", cwd=tmp_path, timeout=1200)
    assert "going on without it" in done.stderr
    (path,) = tmp_path.glob("results/*/result.json")
    assert read_json(path)["weights_sha256"] == eager["weights_sha256"]


def test_compiled_dropout_keeps_an_images_mask_in_any_part_of_the_batch():
    network = torch.compile(lambda x: shared_dropout(x, 0.5, training=True), fullgraph=True)

    def masks(start):
        torch.manual_seed(0)
        with rows_of_batch(torch.arange(start, start + 2), batch_size=4):
            return network(torch.ones(2, 3, 64))

    first = masks(0)
    with torch.compiler.set_stance("fail_on_recompile"):
        second = masks(1)
    assert torch.equal(first[1], second[0])
    assert torch.equal(first[:, 0], first[:, 2])
    assert not torch.equal(first[0], first[1])
