"""What the speed benchmark reports. No time is held to a limit here."""

import json

import pytest
from helpers import grid_plan

from benchmark import speed
from benchmark.errors import UserError
from benchmark.launch.speed_benchmark import show

SMALL = ["profile=small", "method.network.width=4", "resolution=8", "batch_size=2", "rounds=1"]


def test_the_figures_and_their_counted_flops(tmp_path, monkeypatch, cache, capsys):
    monkeypatch.chdir(tmp_path)
    assert (
        speed.main([*SMALL, "steps=2", "evaluation.accuracy_images=2", cache, "format=json"]) == 0
    )
    figures = json.loads(capsys.readouterr().out)
    assert list(figures["step_cost_vs_edm"]) == ["edm", "delta_fast", "delta"]
    assert figures["step_cost_vs_edm"]["edm"] == figures["step_flop_vs_edm"]["edm"] == 1
    assert figures["step_flop_vs_edm"]["delta"] == pytest.approx(40 / 3, rel=0.03)
    assert list(figures["step_cost_vs_edm_100_classes"]) == ["edm", "delta_fast"]
    assert figures["loop_overhead"] > 0
    calls = {name: x["chen"]["calls_an_image"] for name, x in figures["classifier"].items()}
    assert calls == {"delta": 1240, "delta_fast": 124}
    assert not list(tmp_path.iterdir())
    show(figures)
    assert f"{figures['step_cost_vs_edm']['delta']:.2f}x" in capsys.readouterr().out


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
