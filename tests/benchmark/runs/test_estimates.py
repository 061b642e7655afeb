"""The dry run's figures, against torch's own counts and real runs."""

import json
from dataclasses import replace

import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, NARROW, TINY, cell_and_site, read_json
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from baselines import ClassifierMLP, NoiseLevelMLP, NoiseLevelResNet, WideResNet
from benchmark import sweep
from benchmark.config import flops
from benchmark.config.cost import count_work
from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.loading import build_data, build_labels
from benchmark.errors import UserError
from benchmark.evaluation.inference import inference_of
from benchmark.launch.method_checks import ANNOTATIONS
from benchmark.launch.run_cell import run_cell
from benchmark.runs.estimates import Estimator
from benchmark.training.build import build_batches, build_method
from delta_core import MLP, DDPMpp, Step, train_step

LAYOUTS = st.one_of(
    st.tuples(
        st.just((MLP, flops.mlp)),
        st.fixed_dictionaries(
            {"width": st.integers(1, 40), "blind_blocks": st.integers(0, 2)}
            | {"class_blocks": st.integers(1, 2)}
        ),
    ),
    st.tuples(
        st.just((DDPMpp, flops.ddpmpp)),
        st.fixed_dictionaries(
            {"width": st.sampled_from([4, 12]), "blocks": st.integers(1, 2)}
            | {"multipliers": st.lists(st.integers(1, 3), min_size=1, max_size=3)}
            | {"attention_sides": st.lists(st.sampled_from([2, 4, 8]), max_size=2)}
        ),
    ),
)


@settings(max_examples=8)
@pytest.mark.parametrize("head", [{}, {"head_width": 8}, {"head_width": 4, "head_blocks": 2}])
@given(LAYOUTS, st.sampled_from([1, 3]), st.integers(2, 12), st.integers(1, 3))
def test_the_networks_are_counted_as_torch_counts_them(head, layout, channels, classes, conditions):
    (network_class, count), chosen = layout[0], layout[1] | head
    tally = count(channels, 8, classes, **chosen)
    with torch.device("meta"):
        network = network_class((channels, 8, 8), classes, **chosen)
        for each in {conditions, classes if head else conditions}:
            inputs = torch.zeros(1, channels, 8, 8), torch.zeros(1), torch.zeros(1, each, classes)
            with FlopCounterMode(display=False) as counter:
                network(*inputs)
            assert tally.flop(each) == counter.get_total_flops()
    assert tally.parameters == sum(weights.numel() for weights in network.parameters())


@pytest.mark.parametrize(("depth", "widen", "side"), [(10, 1, 14), (16, 4, 28), (40, 10, 32)])
def test_wide_resnets_are_counted_as_torch_counts_them(depth, widen, side):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = WideResNet((3, side, side), 10, depth, widen)
        network(torch.zeros(1, 3, side, side))
    tally = flops.wide_resnet(3, side, 10, depth, widen)
    assert tally.parameters == sum(weights.numel() for weights in network.parameters())
    assert tally.flop(1) == counter.get_total_flops()


@pytest.mark.parametrize("chosen", [{}, {"width": 6, "blocks": [1, 2, 1], "reads_labels": True}])
def test_noise_level_resnets_are_counted_as_torch_counts_them(chosen):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = NoiseLevelResNet((3, 14, 14), 10, **chosen)
        network.eval()(torch.zeros(1, 3, 14, 14), torch.zeros(1))
    tally = flops.noise_level_resnet(3, 14, 10, **chosen)
    assert tally.parameters == sum(weights.numel() for weights in network.parameters())
    assert tally.flop(1) == counter.get_total_flops()


@pytest.mark.parametrize("chosen", [{}, {"width": 16, "depth": 3}])
@pytest.mark.parametrize(
    ("kind", "count", "levels"),
    [(ClassifierMLP, flops.classifier_mlp, 0), (NoiseLevelMLP, flops.noise_level_mlp, 1)],
)
def test_the_baselines_mlps_are_counted_as_torch_counts_them(kind, count, levels, chosen):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = kind((1, 1, 64), 10, **chosen)
        network(torch.zeros(1, 1, 1, 64), *[torch.zeros(1)] * levels)
    tally = count(64, 1, 10, **chosen)
    assert tally.parameters == sum(weights.numel() for weights in network.parameters())
    assert tally.flop(1) == counter.get_total_flops()


def test_the_papers_network():
    tally = flops.ddpmpp(3, 32, 10)
    assert (tally.parameters, round(tally.flop(1) / 1e9, 2)) == (55_734_147, 42.38)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    cell, _ = cell_and_site("annotation=clean", "method=edm", "resolution=28")
    return build_data(cell, tmp_path_factory.mktemp("data"))


SETTINGS = {
    "sbdc": ["method.least_sigma=1.5"],
    "cond_prior": ["method.timesteps=10", "method.last_beta=0.4"],
}


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        *(
            (name, SETTINGS.get(name, []))
            for name in Catalogue().names("method")
            if "_models_" not in Catalogue().load("method", name)  # those need their downloads
        ),
        ("delta", ["method.top_k=3"]),
        ("cad_oracle", ["method.guidance=1"]),
    ],
    ids=lambda value: value if isinstance(value, str) else ",".join(value),
)
def test_a_methods_declared_cost_is_what_it_computes(name, chosen, data):
    few = ["evaluation.samples_per_class=2", "evaluation.accuracy_images=3", "batch_size=4"]
    if "method.least_sigma=1.5" not in chosen:  # its share of guided levels is that of all 18
        few += LIGHT_EVALUATION
    annotation = ANNOTATIONS[Catalogue().load("method", name)["takes"][0]]
    base = [f"annotation={annotation}", f"method={name}", "resolution=28"]
    base += ["method.network.blind_blocks=1"] if "method.top_k=3" in chosen else []
    cell, _ = cell_and_site(*base, *few, *chosen)
    labels = build_labels(cell, data)
    method = build_method(cell, labels, data.image_shape, torch.from_numpy(data.train.labels))
    if "tdsm" in cell.method.name:  # on clean labels no other class passes its threshold
        cell.method.hints["_cost_"]["frozen"] = []
    for name in method.earlier_stages():
        method.after_stage(name, [])
    batch = build_batches(cell, torch.from_numpy(data.train.images), labels, method).at(0)
    with FlopCounterMode(display=False) as training:
        train_step(method, method.optimisers(), batch, Step(50, 100))
    how = inference_of(cell)
    with FlopCounterMode(display=False) as evaluation, torch.no_grad():
        if method.can_sample:
            method.sample(torch.zeros(20, dtype=torch.long), torch.zeros(20, 1, 28, 28), how)
        if method.can_predict:
            method.predict(batch.images[:3], how)
    work = count_work(cell)
    # The images need no gradient, and with top_k the teacher repeats its class-blind layers.
    assert training.get_total_flops() == pytest.approx(work.step_flop, rel=0.1)
    assert evaluation.get_total_flops() == pytest.approx(work.evaluation_flop, rel=0.03)
    weights_bytes = sum(weights.nbytes for weights in method.parameters())
    assert work.weights_bytes == pytest.approx(weights_bytes, rel=0.15)  # less projection heads
    assert work.images_bytes == data.train.images.nbytes + data.test.images.nbytes


def test_disk_is_what_a_cell_leaves_and_speed_is_measured_once_it_can_be(tmp_path, cache):
    base = [*TINY, NARROW, "dataset=bars", "annotation=random", "method=delta", cache]
    base += [f"results_dir={tmp_path}", "method.network.width=64"]
    cell, site = cell_and_site(*base)
    counted = Estimator(site)(cell)
    assert counted.basis == "counted"
    path = run_cell(cell, site)
    kept_bytes = sum(file.stat().st_size for file in path.parent.glob("*.safetensors"))
    assert kept_bytes == pytest.approx(counted.kept_bytes, rel=0.02)

    result = read_json(path) | {"seconds": {"training": 16.0, "evaluation": 7.0}}
    path.write_text(json.dumps(result))
    alike, _ = cell_and_site(*base, "seed=1", "annotation=sym40", "steps=100", "method.lr=0.1")
    assert Estimator(site)(alike).seconds(100) == 100 * 16 / 8 + 7
    for setting in ("method=vanilla", "batch_size=16", "method.network.width=8"):
        assert Estimator(site)(cell_and_site(*base, setting)[0]).basis == "counted"
    on_slurm = replace(site, scheduler="slurm")
    result["trained_in"][0]["hardware"]["gpu"] = None
    path.write_text(json.dumps(result))
    assert Estimator(on_slurm)(alike).basis == "counted"  # that was the login node's CPU
    result["trained_in"][0]["hardware"]["gpu"] = "A100"
    path.write_text(json.dumps(result))
    assert Estimator(on_slurm)(alike).measured_on == "A100"


def dry_run(capsys, *argv):
    sweep.main([*argv, "dry_run=true"])
    return capsys.readouterr().out


def test_the_dry_run_states_its_throughput_and_adds_up(capsys, tmp_path):
    argv = ["+grid=table1", "profile=paper", "datasets=[cifar10]", f"results_dir={tmp_path}"]
    cells = json.loads(dry_run(capsys, *argv, "format=json"))
    hours = {cell["method"]: cell["estimated_gpu_hours"] for cell in cells}
    one, shared = 42.38e9, 2 * 32**2 * (27 * 128 + 10 * 128 * 256)  # before the class enters
    ten = 10 * one - 9 * shared
    evaluation = 35 * 50_000 * one + (16 * 10_000 + 6 * 50_000) * ten  # the last is labels.csv
    by_hand = (4 * ten * 64 * 200_000 / 100e12 + evaluation / 15e12) / 3600
    assert hours["delta"] == pytest.approx(by_hand, rel=0.001)
    assert hours["edm"] < hours["delta"] < hours["vanilla"]
    total, text = sum(cell["estimated_gpu_hours"] for cell in cells), dry_run(capsys, *argv)
    assert f"Estimate for the 19 cells to run: {total:,.1f} GPU-hours, and 12.7 GB" in text
    assert "100 TFLOP/s" in text
    slower = dry_run(capsys, *argv, "bfloat16_tflops=50", "float32_tflops=7.5")
    assert f"{2 * total:,.1f} GPU-hours" in slower


def test_a_cost_that_is_not_known_is_not_made_up(capsys, tmp_path):
    argv = [*CONFIGS, "+grid=demo", f"results_dir={tmp_path}"]
    assert "unknown GPU-hours, and unknown disk" in dry_run(capsys, *argv, "methods=[broken]")
    assert "not known of 1 cell" in dry_run(capsys, *argv, "methods=[broken,delta]")


@pytest.mark.parametrize("cost", ["{trained: [clases]}", "{train: [1]}", "{trained: [0]}", "3"])
def test_a_bad_cost_is_explained(tmp_path, cost):
    (tmp_path / "method").mkdir()
    text = f"_target_: a\nversion: 1\ntakes: noisy\nfamily: diffusion\n_cost_: {cost}\n"
    (tmp_path / "method/mine.yaml").write_text(text)
    with pytest.raises(UserError, match=r"`_cost_` (of|in) method.mine"):
        count_work(
            cell_and_site("--config-dir", str(tmp_path), "annotation=sym40", "method=mine")[0]
        )


def test_several_ranks_shorten_the_wait_and_each_trains_the_helpers(capsys, tmp_path):
    argv = ["+grid=table2", "profile=paper", "annotations=sym40", "methods=delta,tdsm"]
    argv += [f"results_dir={tmp_path}", "format=json"]
    one, four = (json.loads(dry_run(capsys, *argv, f"world_size={n}")) for n in (1, 4))
    assert four[0]["estimated_gpu_hours"] == one[0]["estimated_gpu_hours"]
    assert four[0]["seconds_left"] == pytest.approx(one[0]["seconds_left"] / 4, abs=0.1)
    assert four[1]["estimated_gpu_hours"] > one[1]["estimated_gpu_hours"]
    assert f"{four[0]['estimated_gpu_hours']:.1f} GPU-hours" in dry_run(
        capsys, *argv[:-1], "methods=delta", "world_size=4"
    )
