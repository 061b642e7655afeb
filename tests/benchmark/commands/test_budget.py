"""`budget_hours`. Counted times are held to the budget here, and measured ones to nothing."""

import json
from collections import defaultdict

import pytest
from helpers import CONFIGS, LIGHT_EVALUATION, NARROW, read_json

from benchmark import report, status, sweep
from benchmark.errors import UserError
from benchmark.launch import budget

PAPER = ["+grid=table1", "profile=paper", "datasets=cifar10", "methods=naive,delta,edm"]


@pytest.fixture
def folders(tmp_path, cache):
    return [f"results_dir={tmp_path / 'r'}", f"reports_dir={tmp_path / 'reports'}", cache]


@pytest.fixture
def dry_run(folders, capsys):
    def rows(*settings):
        assert sweep.main([*settings, *folders, "site=local", "dry_run=true", "format=json"]) == 0
        return json.loads(capsys.readouterr().out)

    return rows


@pytest.fixture
def tiny(folders):
    small = [*CONFIGS, "resolution=8", "batch_size=8", *LIGHT_EVALUATION, NARROW]
    return [*small, "+grid=demo", "methods=naive,delta", "dataset=bars", *folders]


def test_every_cell_gets_the_same_share_of_the_hours(dry_run, tmp_path):
    rows = dry_run(*PAPER, "budget_hours=12", "seeds=0,1")
    hours = [row["estimated_gpu_hours"] for row in rows]
    assert 11 < sum(hours) <= 12
    assert min(hours) == pytest.approx(max(hours), rel=1e-3)
    steps = defaultdict(set)
    for row in rows:
        steps[row["method"]].add(row["steps"])
    (naive,), (delta,) = steps["naive"], steps["delta"]
    assert naive > delta >= budget.ENOUGH_STEPS
    assert not (tmp_path / "r").exists()

    order = [row["annotation"] for row in rows]
    assert order[:12] == [*["sym40"] * 4, *["random"] * 4, *["labels1"] * 4]
    assert order[-1] == "clean"


def test_more_hours_buy_a_larger_network_and_at_last_the_papers(dry_run):
    def delta(*settings):
        return next(x for x in dry_run(*PAPER, *settings) if x["method"] == "delta")

    small, large = (delta(f"budget_hours={hours}") for hours in (6, 60))
    assert small["estimated_disk_bytes"] < large["estimated_disk_bytes"]
    assert small["overrides"] == {"budget_hours": 6}
    assert delta("budget_hours=1e5")["evaluation_id"] == delta()["evaluation_id"]


def test_a_methods_stages_share_its_time(dry_run):
    cells = ["annotations=sym40", "methods=two_stage,elr"]
    rows = dry_run(*PAPER[:3], *cells, "budget_hours=1")
    assert [row["estimated_gpu_hours"] for row in rows] == pytest.approx([0.485] * 2, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["budget_hours=0"], "must be positive"),
        (["budget_hours=night"], "must be a number"),
        (["budget_hours=1", "steps=10"], "chooses the steps"),
        (["budget_hours=0.01"], "to start and be scored"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(dry_run, settings, message):
    with pytest.raises(UserError, match=message):
        dry_run(*PAPER, *settings)


def test_a_reduced_sweep_is_one_marked_table_and_keeps_its_sizes(
    tiny, tmp_path, folders, monkeypatch, capsys, no_label_review, no_pdf
):
    def timed(fit):
        return {key: {"steps": 6 if "naive" in key else 4} for key in fit.firsts}

    monkeypatch.setattr(sweep, "timed_sizes", timed)
    assert sweep.main([*tiny, "budget_hours=0.5"]) == 0
    results = [read_json(path) for path in (tmp_path / "r").glob("*/result.json")]
    assert {x["method"]: x["steps"] for x in results} == {"naive": 6, "delta": 4}
    assert capsys.readouterr().out.count("reduced to 0.5 hours") == 1
    assert "DELTA 4 steps of 8; Naive 6 steps of 8" in (tmp_path / "reports/demo.md").read_text()

    monkeypatch.setattr(sweep, "timed_sizes", lambda _: pytest.fail("it was timed again"))
    assert sweep.main([*tiny, "budget_hours=0.5"]) == 0
    assert status.main([*tiny, "budget_hours=0.5"]) == 0
    assert "Cells: 2 done." in capsys.readouterr().out

    assert report.main(folders[:2]) == 0
    assert "A reduced experiment of 0.5 hours" in (tmp_path / "reports/table1.md").read_text()


def test_the_pilot_leaves_no_result_and_a_grid_that_fits_is_run_whole(
    tiny, tmp_path, no_label_review
):
    (tmp_path / "lab/grid").mkdir(parents=True)
    (tmp_path / "lab/grid/brief.yaml").write_text(
        "title: Brief\nvary: {steps: 4}\n"
        "blocks: [{datasets: [fashion_mini], annotations: [random], methods: [naive]}]\n"
    )
    own = ["--config-dir", str(tmp_path / "lab"), "+grid=brief", "evaluation.samples_per_class=4"]
    small = [x for x in tiny[2:] if not x.startswith(("+grid", "methods", "dataset="))]
    assert sweep.main([*own, *small, "evaluation.accuracy_images=8", "budget_hours=1000"]) == 0
    (result,) = (tmp_path / "r").glob("*/result.json")
    assert read_json(result)["steps"] == 4
    assert "budget_hours" not in read_json(result)["overrides"]
