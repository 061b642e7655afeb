"""The dry run's figures, against torch's own counts and real runs."""

import json
from dataclasses import replace
from pkgutil import resolve_name

import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, NARROW, TINY, cell_and_site, read_json
from torch.utils.flop_counter import FlopCounterMode

from benchmark import sweep
from benchmark.config import flops
from benchmark.config.cost import count_work
from benchmark.config.declarations import Declarations
from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.loading import build_data, build_labels
from benchmark.diagnostics.method_checks import ANNOTATIONS
from benchmark.errors import UserError
from benchmark.evaluation.inference import inference_of
from benchmark.launch.run_cell import run_cell
from benchmark.runs.estimates import Estimator
from benchmark.training.build import build_batches, build_method
from delta_core import Step, train_step


def test_the_papers_network():
    network = flops.Network("delta_core.DDPMpp", "{}", (3, 32, 32), 10, None)
    assert (network.parameters, round(network.flop(1) / 1e9, 2)) == (55_734_147, 42.38)


@pytest.mark.parametrize("target", [*flops.CLASSIFIERS, *flops.OF_NOISED_IMAGES])
def test_a_count_is_that_of_a_real_pass(target):
    chosen = {"depth": 10, "widen": 1} if "Wide" in target else {"width": 8}
    built, levels = resolve_name(target)((3, 8, 8), 5, **chosen).eval(), "Noise" in target
    with FlopCounterMode(display=False) as counter:
        built(torch.zeros(2, 3, 8, 8), *[torch.zeros(2)] * levels)
    network = flops.Network(target, json.dumps(chosen), (3, 8, 8), 5, None)
    assert network.flop(2) == counter.get_total_flops()
    assert network.parameters == sum(weights.numel() for weights in built.parameters())


def test_a_damaged_count_is_made_again(tmp_path):
    network = flops.Network("delta_core.MLP", '{"width": 8}', (1, 8, 8), 3, tmp_path)
    counted = network.flop(3)
    (path,) = tmp_path.glob("flops/*.json")
    path.write_text("[1")
    flops._cached_count.cache_clear()
    assert network.flop(3) == counted == json.loads(path.read_text())[1]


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
            if not Declarations.of(
                Catalogue().load("method", name)
            ).models  # those need their downloads
            and name != "linear_probe"  # it takes no steps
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
        cell.method.declares.cost["frozen"] = []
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
    text = (
        f"_target_: a\nversion: 1\ntakes: noisy\nfamily: diffusion\n_declares_:\n  cost: {cost}\n"
    )
    (tmp_path / "method/mine.yaml").write_text(text)
    with pytest.raises(UserError, match=r"`cost` of .*method.mine"):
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
