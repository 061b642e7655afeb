"""What the speed benchmark reports. No time is held to a limit here."""

import json
import re
from itertools import count

import pytest
from helpers import grid_plan
from torch.utils.flop_counter import FlopCounterMode

from benchmark import speed
from benchmark.errors import UserError
from benchmark.launch import speed_benchmark

SMALL = ["profile=small", "method.network.width=4", "resolution=8", "batch_size=2", "rounds=1"]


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
    monkeypatch.setattr(
        speed_benchmark, "_stepper", lambda cell, *_: seconds[cell.method.name].__getitem__
    )
    found = figures("parts=[steps]", "rounds=3")
    assert found["step_seconds"] == {"edm": 1, "delta_fast": 2, "delta": 13}
    assert found["step_cost_vs_edm"] == {"edm": 1, "delta_fast": 1.5, "delta": 12}
    assert found["step_cost_vs_edm_100_classes"] == {"edm": 1, "delta_fast": 1.5}
    speed_benchmark.show(found)
    assert re.search(r"delta +10 +13 +12.00x +13.\d\dx", capsys.readouterr().out)


def test_what_is_timed_is_each_methods_own_step(figures, monkeypatch):
    """On a clock that counts FLOPs, the measured ratios are the counted ones."""
    with FlopCounterMode(display=False) as counter:
        monkeypatch.setattr(speed_benchmark, "_now", lambda _: counter.get_total_flops())
        found = figures("parts=[steps]", "method.network.multipliers=[1]")
    for classes in ("", "_100_classes"):
        timed, counted = (found[f"step_{x}_vs_edm{classes}"] for x in ("cost", "flop"))
        assert timed == pytest.approx(counted, rel=0.25)  # the count is rough for so narrow a net
    assert found["step_flop_vs_edm"]["delta"] == pytest.approx(40 / 3, rel=0.05)


def test_the_loop_and_the_classifier(figures, monkeypatch, capsys):
    clock = count()  # a tick before a step's forward pass, one until its update, and one after
    monkeypatch.setattr(speed_benchmark, "_now", lambda _: next(clock))
    found = figures("parts=[loop,classifier]", "steps=2", "evaluation.accuracy_images=2")
    assert found["loop_overhead"] == 2
    calls = {name: x["chen"]["calls_an_image"] for name, x in found["classifier"].items()}
    assert calls == {"delta": 1240, "delta_fast": 124}
    assert found["classifier"]["delta"]["delta"]["fewer_calls_than_chen"] == 124 / 16
    speed_benchmark.show(found)
    assert "The loop adds 200.0%" in capsys.readouterr().out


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
