"""The real pretrained networks, on real photographs with people's labels."""

import os

import pytest
import torch
from helpers import cell_and_site, read_json
from their_features import assert_features_are_the_pipelines
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmark.config.hub import COMMITS, pin, short_name, snapshot
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.training.build import build_method
from delta_core import WeakLabels

pytestmark = pytest.mark.skipif(
    not os.environ.get("DELTA_BENCH_TEST_DINOV2"),
    reason="set DELTA_BENCH_TEST_DINOV2=1 to download three encoders and the generator, 700 MB",
)
WORST = ["profile=pretrained", "dataset=cifar10n", "dataset.variant=worst", "annotation=real"]


def test_the_probe_cleans_peoples_labels(tmp_path, cache):
    if not (data_dir := os.environ.get("DELTA_BENCH_CIFAR_DIR")):
        pytest.skip("set DELTA_BENCH_CIFAR_DIR to a data_dir with CIFAR-10 and CIFAR-10N")
    few = ["dataset.train_images=600", "dataset.test_images=100", "method=probe"]
    places = [f"data_dir={data_dir}", f"results_dir={tmp_path}", cache]
    result = read_json(run_cell(*cell_and_site(*WORST, *few, *places)))
    metrics = result["metrics"]
    assert metrics["labels_before"] < 65 < 80 < min(metrics["labels_after"], metrics["accuracy"])
    wrong_percent = result["label_review"]["wrong_percent"]
    assert wrong_percent == pytest.approx(100 - metrics["labels_before"], abs=8)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/ddpm-cifar10-32"])
def test_a_folder_with_a_default_model_is_known_by_its_name(name):
    assert short_name(pin(str(snapshot(name, COMMITS[name], download=True)), None)) == name


def test_the_extractor_that_taught_the_head_is_no_judge(tmp_path, cache):
    own = ["dataset=fashion_mini", "annotation=sym40", "method=two_stage", "extractor=dinov2"]
    own += ["method.classifier=probe", "evaluation.judge=linear", f"results_dir={tmp_path}", cache]
    with pytest.raises(UserError, match="has taught this method"):
        run_cell(*cell_and_site(*own))


@pytest.mark.parametrize(("name", "passes"), [("probe", 1), ("guided_naive", 2)])
def test_the_declared_cost_of_encoding_is_the_default_models(cache, name, passes):
    cell, site = cell_and_site(*WORST, f"method={name}", cache)
    method = build_method(cell, WeakLabels.clean(torch.arange(10), 10), (3, 32, 32), site=site)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counted:
        method.encoder(torch.zeros(passes, 3, 32, 32, dtype=torch.uint8))
    declared = 1e9 * cell.method.declares.cost["encoding_gflop"]
    assert counted.get_total_flops() == pytest.approx(declared, rel=0.1)


@pytest.mark.parametrize(
    ("name", "pooled"),
    [
        ("facebook/dinov2-small", True),
        ("microsoft/resnet-50", True),
        ("google/vit-base-patch16-224", False),
    ],
)
def test_real_weights_give_the_features_of_transformers_pipeline(name, pooled):
    assert_features_are_the_pipelines(snapshot(name, COMMITS[name], download=True), 224, pooled)
