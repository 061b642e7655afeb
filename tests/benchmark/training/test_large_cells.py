"""What a cell of days on a GPU needs, tried on a narrow U-Net."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from helpers import NARROW, TINY, cell_and_site, read_json
from stopping import stop_after
from toys import Pixels

from benchmark import sweep
from benchmark.errors import UnavailableError, UserError
from benchmark.evaluation import inference
from benchmark.launch.preflight import preflight
from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder
from benchmark.support.tensor_files import load_tensors
from benchmark.training import runtime
from benchmark.training.build import build_method
from benchmark.training.checkpoints import checkpoint_interval_seconds, newest_first
from delta_core import Batch, Delta, WeakLabels, train_step

UNET = ["profile=small", "method.network.width=4", "method.network.multipliers=[1]"]
TWO_LEVELS = "method.network.multipliers=[1,2]"
CELL = ["dataset=bars", "annotation=random", "method=delta", "extractor=pixels"]
pytestmark = pytest.mark.usefixtures("no_label_review")


@pytest.fixture(autouse=True)
def _no_estimates(monkeypatch):
    """Counting each network's operations takes longer than these cells, and no test reads it."""
    monkeypatch.setattr("benchmark.launch.run_cell.announce_cpu_time", lambda *_: None)
    monkeypatch.setattr("benchmark.launch.dispatch.show_cost", lambda *_, **__: None)


@pytest.fixture
def plan(tmp_path):
    def make(*settings, results="r"):
        folders = [f"results_dir={tmp_path / results}", f"cache_dir={tmp_path / 'cache'}"]
        small = ["steps=2", "evaluation.samples_per_class=6", "evaluation.accuracy_images=12"]
        site = ["checkpoint_seconds=0", "tensorboard=false"]
        return cell_and_site(*TINY, *UNET, *CELL, *small, *folders, *site, *settings)

    return make


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_unet_resumes_exactly_in_the_parts_of_its_first_start(plan, precision):
    settings = ["method.network.dropout=0.2", "method.augment=0.5", "method.top_k=2"]
    settings += ["steps=4", TWO_LEVELS, f"precision={precision}"]
    straight = read_json(run_cell(*plan(*settings, "micro_batch=3", results="straight")))
    stop_after(2, *plan(*settings, "micro_batch=3"))
    resumed = read_json(run_cell(*plan(*settings)))
    assert resumed["weights_sha256"] == straight["weights_sha256"]
    assert resumed["runtime"]["micro_batch"] == 3


@pytest.mark.parametrize(
    ("dataset", "classes", "side", "by_gigabytes"),
    [
        ("cifar10", 10, 32, {40: 16, 80: 32}),
        ("cifar100", 100, 32, {40: 16}),
        ("imagenette", 10, 64, {40: 8}),
    ],
)
def test_the_papers_batch_is_split_to_fit_an_a100(
    dataset, classes, side, by_gigabytes, monkeypatch
):
    """In float32, which takes the most. The meta device counts bytes and allocates none."""
    cell, _ = cell_and_site(
        "profile=paper", f"dataset={dataset}", "annotation=sym40", "method=delta"
    )
    labels = WeakLabels.noisy(torch.arange(cell.training.batch_size) % classes, classes)
    with torch.device("meta"):
        method = build_method(cell, labels, (3, side, side))
        batch = Batch(torch.zeros(len(labels), 3, side, side), labels.to("meta"), torch.zeros(64))
    forward, outputs = method.teacher.forward, {}

    def once_for_each_shape(*inputs, **more):
        """With no gradient a pass keeps nothing, and on this device it gives only a shape."""
        shapes = tuple(x.shape for x in inputs)
        if torch.is_grad_enabled() or shapes not in outputs:
            outputs[shapes] = forward(*inputs, **more)
        return outputs[shapes]

    monkeypatch.setattr(method.teacher, "forward", once_for_each_shape)
    sizes = {n: runtime.activation_bytes(method, batch[:n], None) for n in (1, 2)}
    monkeypatch.setattr(runtime, "activation_bytes", lambda _, part, __: sizes[len(part.images)])
    for gigabytes, wanted in by_gigabytes.items():
        budget = runtime.GPU_ACTIVATION_SHARE * gigabytes * 2**30
        assert runtime.fitting_micro_batch(method, batch, None, budget) == wanted


def test_a_batch_is_split_when_it_must_be(plan, monkeypatch):
    assert read_json(run_cell(*plan(results="roomy")))["runtime"]["micro_batch"] is None
    monkeypatch.setattr(runtime, "CPU_ACTIVATION_BYTES", 1)
    assert read_json(run_cell(*plan()))["runtime"]["micro_batch"] == 1


def test_running_out_of_memory_halves_the_parts_and_loses_no_step(plan, monkeypatch, caplog):
    wanted = read_json(run_cell(*plan("micro_batch=2", results="wanted")))["weights_sha256"]
    weights, room = Delta.mixture_weights, [2]

    def cramped(self, target, *rest):
        if len(target) > room[0]:
            raise torch.OutOfMemoryError
        return weights(self, target, *rest)

    monkeypatch.setattr(Delta, "mixture_weights", cramped)
    assert read_json(run_cell(*plan()))["weights_sha256"] == wanted
    assert "in parts of 4" in caplog.text
    room[0] = 0
    with pytest.raises(UserError, match="cannot be split further"):
        run_cell(*plan("micro_batch=2", results="none"))


def test_a_step_that_has_begun_to_update_is_not_tried_again(plan, monkeypatch):
    tried = []

    def cramped(self, batch, step, losses):
        tried.append(step.index)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Delta, "after_step", cramped)
    with pytest.raises(torch.OutOfMemoryError):
        run_cell(*plan())
    assert tried == [0]


def test_an_unusable_cache_costs_no_cell(plan, tmp_path, caplog):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/features").touch()
    metrics = read_json(run_cell(*plan("steps=1")))["metrics"]
    assert "cannot keep the real images' features" in caplog.text
    (tmp_path / "cache/features").unlink()
    assert read_json(run_cell(*plan("steps=1", results="cached")))["metrics"] == metrics


def test_without_the_steps_own_check_the_log_finds_a_diverged_loss(plan, monkeypatch):
    monkeypatch.setattr(
        runtime, "train_step", lambda *args: train_step(*args[:-2], check_finite=False)
    )
    cell, site = plan("method=diverging", "steps=9", "log_every_steps=4", "checkpoint_seconds=99")
    with pytest.raises(UserError, match="not finite at step 5"):
        run_cell(cell, site)
    (line,) = RunFolder(site.results_dir, cell).log.read_text().splitlines()
    assert json.loads(line)["step"] == 4


def test_slow_checkpoints_come_less_often_unless_told(plan):
    site = replace(plan()[1], checkpoint_seconds=None)
    assert [checkpoint_interval_seconds(site.checkpoint_seconds, t) for t in (0.01, 5)] == [20, 500]
    assert checkpoint_interval_seconds(7, 5) == 7


@pytest.mark.parametrize(
    ("stage", "damaged"), [("sampling", 0), ("sampling", 1), ("classifying", 0)]
)
def test_a_stopped_evaluation_carries_on(plan, monkeypatch, stage, damaged):
    monkeypatch.setattr(inference, "PASSES_A_CALL", 4)
    straight = read_json(run_cell(*plan(results="straight")))
    folder = stop_after(8, *plan(), stage)
    assert folder.state() == "interrupted"
    if damaged:
        (folder.shards / "sampling-000000004.safetensors").write_bytes(b"")
    events = []
    resumed = read_json(run_cell(*plan(), lambda *event: events.append(event[:2])))
    first = (stage, 9) if stage == "classifying" else (stage, 8 if damaged else 12)
    assert next(event for event in events if event[0] != "scoring") == first
    assert (resumed["metrics"], resumed["protocol"]) == (straight["metrics"], straight["protocol"])
    assert not folder.shards.exists()


def test_samples_of_other_weights_are_not_used(plan):
    folder = stop_after(0, *plan("micro_batch=1"), "scoring")
    for checkpoint in newest_first(folder.path):
        checkpoint.unlink()
    events = []
    run_cell(*plan("precision=bfloat16"), lambda stage, *_: events.append(stage))
    assert "sampling" in events


def test_real_features_are_computed_once_for_the_same_pixels(plan, monkeypatch, tmp_path):
    seen, call = [], Pixels.__call__
    monkeypatch.setattr(Pixels, "__call__", lambda self, x: seen.append(len(x)) or call(self, x))

    def extracted(*settings):
        seen.clear()
        run_cell(*plan("steps=1", *settings))
        return sorted(seen)

    assert extracted() == [24, 24, 40, 160]  # samples, their real stand-ins, and the two splits
    assert extracted("seed=1", "annotation=sym40") == [24]
    assert extracted("dataset.per_class=30") == [24, 24, 40, 120]
    for path in tmp_path.glob("cache/features/*.safetensors"):
        path.write_bytes(path.read_bytes()[:-4])
    assert extracted("seed=2") == [24, 24, 40, 160]


def test_a_reduced_evaluation_says_what_it_covers(plan):
    result = read_json(run_cell(*plan("evaluation.classes=2")))
    counts = ["samples", "sampled_classes", "reference_images", "accuracy_images", "judge_accuracy"]
    assert [result["protocol"][key] for key in counts] == [12, 2, 80, 12, 100]


def test_the_disk_estimate_covers_what_a_cell_leaves(plan, monkeypatch):
    (kept,) = newest_first(run_cell(*plan(TWO_LEVELS, results="real")).parent)
    size = sum(tensor.nbytes for tensor in load_tensors(kept)[0].values())
    cells, site = [plan(TWO_LEVELS, f"seed={seed}")[0] for seed in range(3)], plan()[1]
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=7 * size))
    assert preflight(cells[:1], site) == {}  # three checkpoints, each twice the size with Adam's
    with pytest.raises(UserError, match=r"will take about .* MB free"):
        preflight(cells, site)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=5 * size))
    with pytest.raises(UserError, match="will take about"):
        run_cell(cells[0], site)
    assert not site.results_dir.exists()


@pytest.mark.parametrize("mode", ["legacy_tensorflow", "legacy_pytorch"])
def test_inceptions_file_is_checked_before_any_training(plan, mirror, tmp_path, mode):
    settings = ["extractor=inception", f"extractor.mode={mode}", f"mirror={mirror.url}"]
    cell, site = plan(*settings)
    with pytest.raises(UnavailableError, match=r"inception-2015.*\nPut that file in .*weights"):
        preflight([cell], site)
    torch.save({"weights": torch.zeros(99)}, cut := tmp_path / "Inception (1).pt")
    cut.write_bytes(cut.read_bytes()[:-50])
    with pytest.raises(UserError, match=r"Inception \(1\)\.pt fails its checksum"):
        run_cell(*plan(*settings, f"inception_file={cut}"))
    assert not site.results_dir.exists()


def test_only_the_quick_profile_goes_on_without_files_that_it_cannot_get(
    tmp_path, mirror, cache, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    argv = [*TINY, "steps=1", "methods=[naive]", "annotations=[real,clean]", f"mirror={mirror.url}"]
    argv += [cache, "extractor=pixels", "evaluation.judge=linear", "evaluation.samples_per_class=4"]
    argv += [NARROW, "tensorboard=false", "evaluation.accuracy_images=10"]
    with pytest.raises(UserError) as refused:
        sweep.main(["+grid=all", "profile=paper", *argv])
    assert str(refused.value).count("Put that file in") == 5
    assert not (tmp_path / "results").exists()
    assert sweep.main(["+grid=all", *argv]) == 0
    assert caplog.text.count("are left out") == 3
    assert len(list(tmp_path.glob("results/*/result.json"))) == 1
