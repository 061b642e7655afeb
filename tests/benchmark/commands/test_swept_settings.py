import pandas as pd
import pytest
from helpers import NARROW, TINY, grid_plan

from benchmark import status, sweep
from benchmark.config.swept import swept_keys
from benchmark.errors import UserError
from benchmark.reporting import load_results

DEMO = ["+grid=demo", "methods=naive,delta"]


def test_swept_values_are_told_apart_everywhere(tmp_path, cache, capsys, no_label_review):
    folders = [f"results_dir={tmp_path / 'r'}", f"reports_dir={tmp_path}", cache]
    argv = [*TINY, NARROW, *DEMO, "dataset=bars", "method.cls_weight=0.1,10,2", *folders]
    assert sweep.main(argv) == 0
    capsys.readouterr()
    assert status.main(argv) == 0
    heading, _, *lines, _ = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading[3] == "method.cls_weight"
    assert [line[3] for line in lines if line[2] == "delta"] == ["0.1", "10.0", "2.0"]

    frame = load_results(tmp_path / "r").query("metric == 'cw_fid'")
    assert frame[frame.method == "naive"]["method.cls_weight"].isna().tolist() == [True]
    by_weight = frame.set_index("method.cls_weight").value
    table = pd.read_csv(tmp_path / "demo.csv").query("metric == 'cw_fid'")
    for weight in (0.1, 2.0, 10.0):
        assert table.set_index("method.cls_weight")["mean"][weight] == pytest.approx(
            by_weight[weight]
        )
        assert (
            f"| DELTA | {weight} | {by_weight[weight]:.2f} |"
            in (tmp_path / "demo_sweep.md").read_text()
        )
    assert (tmp_path / "demo_by_method.cls_weight.png").exists()


def test_a_setting_that_only_some_blocks_change_tells_their_cells_apart():
    assert swept_keys(grid_plan("+grid=guidance").cells) == [
        "evaluation.guidance",
        "annotation.rate",
    ]
    assert swept_keys(grid_plan(*DEMO, "method.kappa=600", "method.cls_weight=2").cells) == []


def test_guidance_is_swept_on_one_training_and_named(tmp_path, cache, no_label_review):
    folders = [f"results_dir={tmp_path / 'r'}", f"reports_dir={tmp_path}", cache]
    argv = [*TINY, NARROW, "+grid=demo", "methods=delta", "dataset=bars", *folders, "workers=1"]
    assert sweep.main([*argv, "evaluation.guidance=1,30", "evaluation.sampler=ipndm"]) == 0
    frame = load_results(tmp_path / "r").query("metric == 'cw_fid'")
    assert (len(list(tmp_path.glob("r/*/log.jsonl"))), frame.value.nunique()) == (1, 2)
    assert "drawn with 2-step iPNDM and guidance 30." in (tmp_path / "demo.md").read_text()
    assert "Drawn with 2-step iPNDM" in (tmp_path / "demo.tex").read_text()
    assert (tmp_path / "demo_by_evaluation.guidance_trade_off.png").exists()


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("annotation=sym40 annotation.rate=0.2,0.4,0.6 steps=10,20", 12),
        ("method.top_k=2,5", 3),
        ("method.class_prior=1,2,3", 2),
        ("profile=small datasets=cifar10 method.network.multipliers=1,2", 2),
        ("profile=small datasets=cifar10 method.network.multipliers=[1,2],[1,1]", 4),
        ("evaluation.guidance=2 evaluation.guidance_interval=0.3,5", 2),
    ],
)
def test_commas_sweep_a_setting_unless_it_is_a_list(settings, count):
    argv = settings.replace("datasets=", "dataset=").split()
    assert len(grid_plan(*DEMO, *argv).cells) == count


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("method.cls_wieght=1,2", "Did you mean method.cls_weight"),
        ("method.cls_weight=1,big", "must be a number"),
        ("steps=range(1,2000)", "limit"),
        ("evaluation.guidance=-1", "negative"),
        ("evaluation.guidance_interval=[1,5]", "goes with"),
        ("evaluation.sampler=euler", "heun, ipndm"),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with pytest.raises(UserError, match=cause):
        grid_plan(*DEMO, settings)
