"""What the speed benchmark reports. No time is held to a limit here."""

import copy
import json
import re
from itertools import count

import pytest
import torch
from helpers import grid_plan
from torch.utils.flop_counter import FlopCounterMode

from benchmark import speed
from benchmark.diagnostics import speed_benchmark, throughput
from benchmark.diagnostics.plain_network import make_plain, plain_updates
from benchmark.errors import UserError
from delta_core import (
    EDM,
    Batches,
    DDPMpp,
    Delta,
    DeltaFast,
    DiffusionMethod,
    Step,
    WeakLabels,
    train_step,
)

SMALL = ["profile=small", "method.network.width=4", "resolution=8", "batch_size=2", "rounds=1"]
SHALLOW = ["method.network.multipliers=[1]", "method.network.blocks=1", "micro_batch=2"]


@pytest.fixture
def figures(tmp_path, monkeypatch, cache, capsys):
    monkeypatch.chdir(tmp_path)

    def measured(*settings):
        assert speed.main([*SMALL, *settings, cache, "format=json"]) == 0
        assert not list(tmp_path.iterdir())
        return json.loads(capsys.readouterr().out)

    return measured


def test_a_steps_cost_is_its_median_ratio_to_edms(figures, monkeypatch, capsys):
    """On a made-up clock. Round 0 warms up, and all is twice as slow in round 2."""
    seconds = {"edm": [9, 1, 2, 1], "delta_fast": [9, 2, 3, 1.25], "delta": [9, 10, 24, 13]}
    names, clock = {EDM: "edm", DeltaFast: "delta_fast", Delta: "delta"}, []

    def take(stepper, index, _batch):
        clock.append(seconds[names[type(stepper.method)]][index])

    monkeypatch.setattr(throughput.Stepper, "take", take)
    monkeypatch.setattr(throughput, "now", lambda _: sum(clock))
    found = figures("parts=[steps]", "rounds=3", "micro_batch=2")
    assert found["step_seconds"] == {"edm": 1, "delta_fast": 2, "delta": 13}
    assert found["step_cost_vs_edm"] == {"edm": 1, "delta_fast": 1.5, "delta": 12}
    assert found["step_cost_vs_edm_100_classes"] == {"edm": 1, "delta_fast": 1.5}
    speed_benchmark.show(found)
    assert re.search(r"delta +10 +13 +12.00x +12.\d\dx", capsys.readouterr().out)


def test_what_is_timed_is_each_methods_own_step(figures, monkeypatch):
    """On a clock that counts FLOPs, the measured ratios are the counted ones."""
    with FlopCounterMode(display=False) as counter:
        monkeypatch.setattr(throughput, "now", lambda _: counter.get_total_flops())
        found = figures("parts=[steps]", *SHALLOW)
    for classes in ("", "_100_classes"):
        timed, counted = (found[f"step_{x}_vs_edm{classes}"] for x in ("cost", "flop"))
        assert timed == pytest.approx(counted, rel=0.25)  # the count is rough for so narrow a net
    assert 12 < found["step_flop_vs_edm"]["delta"] < 40 / 3  # the classes share the first layers


def test_the_loop_and_the_classifier(figures, monkeypatch, capsys):
    clock = count()  # a tick before a step's forward pass, one until its update, and one after
    monkeypatch.setattr(throughput, "now", lambda _: next(clock))
    found = figures("parts=[loop,classifier]", "steps=2", "evaluation.accuracy_images=2")
    assert found["loop_overhead"] == 2
    calls = {name: x["chen"]["calls_an_image"] for name, x in found["classifier"].items()}
    assert calls == {"delta": 1240, "delta_fast": 124}
    assert found["classifier"]["delta"]["delta"]["fewer_calls_than_chen"] == 124 / 16
    speed_benchmark.show(found)
    assert "The loop adds 200.0%" in capsys.readouterr().out


def test_throughput_is_counted_work_over_time(figures, monkeypatch, capsys):
    """On a clock that does 1,000 FLOPs a second, and with nothing to compile."""
    compiled = []
    monkeypatch.setattr(DiffusionMethod, "compile_networks", lambda x: compiled.append(type(x)))
    monkeypatch.setitem(throughput.MATRIX_SIDE, "cpu", 16)
    monkeypatch.setattr("gc.collect", lambda: 0)  # It takes a second in all.
    with FlopCounterMode(display=False) as counter:
        monkeypatch.setattr(throughput, "now", lambda _: counter.get_total_flops() / 1000)
        narrow = [*SHALLOW, "device=cpu", "precision=float32"]
        found = figures("parts=[throughput]", "compile=true", *narrow)
    assert compiled == [EDM, DeltaFast, Delta]
    assert found["matmul_tflops"] == {"float32": pytest.approx(1e-9)}
    for variants in found["throughput"].values():
        assert [x["compiled"] for x in variants.values()] == [False, False, True]
        for x in variants.values():
            assert x["tflops"] == pytest.approx(1e-9, rel=0.3)  # the count is rough at this width
            assert x["images_per_second"] * x["step_seconds"] == pytest.approx(2)
    assert found["sampler_passes_per_second"]["eager"] == pytest.approx(
        3 * found["throughput"]["edm"]["eager"]["images_per_second"], rel=0.1
    )  # a training step costs three passes
    speed_benchmark.show(found)
    assert re.search(r"delta +plain +float32 +\S+ +1.00x +\d+%", capsys.readouterr().out)


def test_the_plain_network_computes_the_same_function():
    tuned = DDPMpp((3, 8, 8), 4, width=8, multipliers=(1, 2), blocks=1, dropout=0.0).double()
    for weights in tuned.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    make_plain(plain := copy.deepcopy(tuned))
    inputs = [torch.randn(*shape).double() for shape in [(2, 3, 8, 8), (2,), (2, 3, 4)]]
    found = []
    for network in (tuned, plain):
        output, features, _ = network.with_features(*inputs)
        found.append([output, *torch.autograd.grad(output.square().sum(), network.parameters())])
        assert features.is_contiguous() == (network is plain)
    torch.testing.assert_close(*found)


def test_the_plain_step_makes_the_same_update():
    labels = WeakLabels.noisy(torch.arange(8) % 4, 4)
    tuned = Delta(DDPMpp((3, 8, 8), 4, 8, (1, 2), 1, dropout=0.0), labels).double()
    make_plain(plain := copy.deepcopy(tuned))
    batch = Batches(torch.rand(8, 3, 8, 8).double(), labels, 4).at(0)
    for method, optimisers in [(tuned, tuned.optimisers()), (plain, plain_updates(plain))]:
        train_step(method, optimisers, batch, Step(50, 100))
    torch.testing.assert_close(plain.state_dict(), tuned.state_dict())


@pytest.mark.parametrize("setting", ["parts=[step]", "rounds=0", "format=csv", "method.kapa=1"])
def test_a_wrong_setting_is_refused(setting):
    with pytest.raises(UserError, match=setting.partition("=")[0]):
        speed.main([setting])


@pytest.mark.parametrize("table", [1, 2, 3])
def test_delta_fast_joins_the_quick_tables_and_the_papers_only_on_request(table):
    def annotations(method, *settings):
        cells = grid_plan(f"+grid=table{table}", *settings).cells
        return {cell.annotation.name for cell in cells if cell.method.name == method}

    assert annotations("delta_fast") == annotations("delta") != set()
    assert not annotations("delta_fast", "profile=paper")
    assert annotations("delta_fast", "profile=paper", "methods=[delta_fast]") >= annotations(
        "delta"
    )
