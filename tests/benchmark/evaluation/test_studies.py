"""Table 5 and the figures, from their grids to their files."""

import pytest
import torch
from helpers import NARROW, TINY, cell_and_site, grid_plan, read_json
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from benchmark import sweep
from benchmark.config.cost import count_work
from benchmark.datasets.loading import build_data
from benchmark.errors import UserError
from benchmark.evaluation.classifier_ablations import Study, add_input_noise
from benchmark.launch.preflight import prepare
from benchmark.launch.run_cell import run_cell
from benchmark.reporting import load_results
from benchmark.runs.folder import RunFolder
from delta_core import EDM, Inference, WeakLabels
from delta_core.diffusion.schedules import classifier_sigmas

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("no_label_review")


@pytest.fixture(autouse=True)
def _short_curves(monkeypatch):
    monkeypatch.setattr("benchmark.config.settings.LEVEL_COUNTS", (1, 3))


@pytest.fixture
def plan(tmp_path, cache):
    base = [*TINY, "dataset=bars", "annotation=sym40", "method=delta", NARROW, cache]
    return lambda *settings: cell_and_site(*base, f"results_dir={tmp_path}", *settings)


def test_table_5_times_the_checkpoint_of_table_1_and_leaves_its_result(plan):
    study_path = run_cell(*plan("evaluation.study=schedules"))
    cell, site = plan()
    assert RunFolder(site.results_dir, cell).state() == "missing"
    stages = set()
    usual = run_cell(cell, site, lambda stage, *_: stages.add(stage))
    assert "training" not in stages
    study, before = read_json(study_path), usual.read_bytes()
    run_cell(*plan("evaluation.study=noise_levels"))
    assert (usual.name, usual.read_bytes()) == ("result.json", before)

    chen = read_json(run_cell(*plan("evaluation.schedule=uniform", "evaluation.noise_levels=124")))
    measured = study["metrics"]
    assert study["weights_sha256"] == chen["weights_sha256"]
    assert measured["chen.accuracy"] == pytest.approx(chen["metrics"]["accuracy"])
    assert (measured["chen.network_calls"], measured["delta.network_calls"]) == (124 * 4, 2 * 4)
    frame = load_results(site.results_dir).query("overrides.str.endswith('steps=8')")
    assert measured["delta.accuracy"] in frame.query("metric == 'accuracy'")["value"].tolist()


def test_a_stopped_study_carries_on_with_the_same_numbers(plan, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmark.evaluation.inference.PASSES_A_CALL", 80)
    study = "evaluation.study=noise_levels"
    straight = read_json(run_cell(*plan(study, f"results_dir={tmp_path / 'straight'}")))

    def stop(stage, done, total):
        if stage == "classifying":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(*plan(study, "checkpoint_seconds=0"), stop)
    done = []
    resumed = read_json(run_cell(*plan(study), lambda _, count, __: done.append(count)))
    assert (done, resumed["study"]) == ([40], straight["study"])


def test_a_studys_estimate_counts_what_it_computes(plan):
    cell, site = plan("evaluation.study=noise_levels", "evaluation.accuracy_images=3")
    evaluator = prepare(cell, site, build_data(cell, site.data_dir), CPU).evaluator
    with FlopCounterMode(display=False) as counter:
        evaluator.score(lambda *_: None)
    assert count_work(cell).evaluation_flop == counter.get_total_flops()


def test_the_residual_is_eq_16s_left_side_less_its_right():
    method = EDM(torch.nn.Identity(), WeakLabels.clean(torch.arange(2), 2))
    # Its error is (y + 1)^2 sigma^2 on black images.
    method.denoiser_for = lambda _: (
        lambda x, sigma, conditions: ((conditions.argmax(-1) + 1) * sigma[:, None])[
            :, :, None
        ].expand(-1, -1, 3)
    )
    study, true = Study("noise_levels", method, Inference(), ["a", "b"]), torch.tensor([1, 0])
    _, summary = study.summarise(study.measure(torch.zeros(2, 3), true), true)
    wanted = classifier_sigmas(16).square().mean().item() - (0.014143**2 + 6.414143**2) / 2
    assert summary["residual_classes"] == ["a", "b"]
    assert [x[0] for x in summary["residual_quantiles"]] == pytest.approx(
        [wanted, 4 * wanted], rel=1e-4
    )


def test_noise_on_the_input_has_its_level_and_costs_accuracy(plan):
    images = torch.rand(50, 1, 8, 8)
    assert (add_input_noise(images, 0.5, 0) - images).std() == pytest.approx(0.5, rel=0.05)
    cells = [plan("annotation=clean", "steps=60", f"evaluation.input_sigma={x}") for x in (0, 2.5)]
    clear, noised = (read_json(run_cell(*one))["metrics"]["accuracy"] for one in cells)
    assert clear > 90 > noised


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("evaluation.study=all", "must be one of schedules"),
        ("evaluation.input_sigma=3", "below 3"),
        ("evaluation.input_sigma=much", "must be a number"),
        ("evaluation.study=schedules evaluation.schedule=uniform", "varies the classifier's"),
        ("evaluation.study=schedules method=cond_prior annotation=clean", "CondPrior has none"),
    ],
)
def test_a_wrong_setting_is_refused(plan, settings, message):
    with pytest.raises(UserError, match=message):
        run_cell(*plan(*settings.split()))


def test_the_figures_share_the_tables_cells():
    cells = grid_plan("+grid=figures", "profile=paper").cells
    trained = {cell.training_id for cell in grid_plan("+grid=all", "profile=paper").cells}
    new = [cell.method.name for cell in cells if cell.training_id not in trained]
    assert new == ["naive"] * 3 + ["cond_prior"] * 6
    assert [cell.method.name for cell in cells if cell.evaluation.study] == ["delta"]


def test_make_figures_runs_what_it_lacks_and_draws_each_one(tmp_path, cache):
    small = ["dataset=bars", NARROW, "method.timesteps=10", "method.last_beta=0.4", "method.tau=1"]
    where = [cache, f"results_dir={tmp_path / 'results'}", f"reports_dir={tmp_path}", "workers=1"]
    argv = [*TINY, *small, *where, "annotations=[sym40,clean]", "log_every_steps=2"]
    assert sweep.main(["+grid=figures", *argv]) == 0
    names = {"figure1a", "figure1b", "figure1c", "figure2", "figure5", "curves"}
    names |= {f"cond_prior_{x}" for x in ("samples", "variances", "trajectory", "embeddings")}
    assert {path.stem for path in tmp_path.glob("*.pdf")} == names
    for name in names:
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert len(picture.convert("L").getcolors()) > 50
