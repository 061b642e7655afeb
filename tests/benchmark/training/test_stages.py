"""Methods with earlier stages or exhibits, from their plans to their reports."""

from contextlib import suppress
from dataclasses import replace

import pytest
from helpers import CONFIGS, NARROW, TINY, cell_and_site, digests, grid_plan, read_json
from PIL import Image

from benchmark import report, sweep
from benchmark.config.cell import reusable_cell, stage_cells
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.reporting.results import Run
from benchmark.reporting.status_table import describe
from benchmark.reporting.table import build_tables
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import StopRequest
from benchmark.runs.status import read_statuses
from benchmark.training.checkpoints import newest_first

pytestmark = pytest.mark.usefixtures("no_label_review")


@pytest.fixture
def plan(tmp_path, cache):
    def planned(method, *settings, folder="results"):
        base = [*TINY, "dataset=bars", "annotation=sym40", f"method={method}", cache]
        base += ["evaluation.sampler_steps=3", f"results_dir={tmp_path / folder}"]
        return cell_and_site(*base, *([] if method == "elr" else [NARROW]), *settings)

    return planned


def trained(cell, site):
    """The result, and the stages in which a step was taken."""
    stages = {}
    result = read_json(run_cell(cell, site, lambda stage, *_: stages.update({stage: None})))
    return result, [stage for stage in stages if stage.startswith("training")]


def test_the_four_tables_are_the_papers_109_cells_and_naives_12():
    counts = [len(grid_plan(f"+grid=table{n}", "profile=paper").cells) for n in (1, 2, 3, 4)]
    cells = grid_plan("+grid=all", "profile=paper").cells
    assert counts == [38, 10, 84, 3]
    assert len({cell.training_id for cell in cells}) == len(cells) == 109 + 12
    assert len({cell.method.name for cell in cells}) == 23


def test_table_2s_methods_share_deltas_network_and_budget_and_side_information_is_starred():
    delta, *others = grid_plan("+grid=table2", "profile=paper", "annotations=sym40").cells
    for cell in others:
        assert cell.training == delta.training
        for key in ("network", "lr", "ema_half_life_images", "augment"):
            assert cell.method.arguments[key] == delta.method.arguments[key]
    cells = grid_plan("+grid=robust").cells
    told = {cell.method.name for cell in cells if cell.method.side_information}
    assert {"tdsm", "cad_oracle"} <= told
    assert told.isdisjoint({"naive", "two_stage", "cad", "tdsm_learned", "rtdc", "sbdc"})


@pytest.mark.parametrize("profile", ["quick", "paper"])
@pytest.mark.parametrize("typed", [[], ["steps=7", "batch_size=32"]])
def test_two_stages_classifier_is_table_3s_own_cell(profile, typed):
    chosen = [f"profile={profile}", *typed]
    owners = grid_plan("+grid=table1", "methods=[two_stage]", *chosen).cells
    third = grid_plan("+grid=table3", "methods=[elr,proden,flexmatch]", *chosen).cells
    stages = [
        stage_cells(cell)["classifier"] for cell in owners if cell.dataset.name != "imagenette"
    ]
    assert len(stages) == 6
    assert {cell.training_id for cell in stages} <= {cell.training_id for cell in third}
    assert all(set(cell.overrides) <= {"steps", "batch_size"} for cell in owners)


def test_a_method_keeps_its_label_where_its_stage_follows_the_annotation(tmp_path):
    cells = grid_plan("+grid=table1", "methods=[two_stage,cad,tdsm]", "profile=paper").cells
    runs = [Run.of_folder(RunFolder(tmp_path, cell)) for cell in cells]
    labels = {row.label for t in build_tables(runs, "") for row in t.rows}
    assert labels == {"Two-stage", "CAD", "TDSM*"}


def test_a_stage_has_settings_and_a_budget_of_its_own(plan):
    cell, _ = plan("sbdc", "method.sieve.steps=3", "method.discriminator.lr=0.5")
    stages = stage_cells(cell)
    assert [stage.training.steps for stage in stages.values()] == [3, 8]
    assert stages["discriminator"].method.arguments["lr"] == 0.5 != cell.method.arguments["lr"]
    with pytest.raises(UserError, match=r"method.sieve's budget: steps must be a whole number"):
        plan("sbdc", "method.sieve.steps=0")


@pytest.mark.parametrize(
    ("method", "twin", "left"),
    [
        ("sbdc", "naive", ["training the sieve", "training the discriminator"]),
        ("two_stage", "elr", ["training"]),
    ],
)
def test_a_finished_cell_is_reused_and_gives_the_same_weights(plan, method, twin, left):
    alone, _ = trained(*plan(method, folder="alone"))
    other = run_cell(*plan(twin))
    before = digests(other.parent.iterdir())
    result, stages = trained(*plan(method))
    assert (stages, result["reused"]) == (left, [other.parent.name])
    assert (result["weights_sha256"], result["metrics"]) == (
        alone["weights_sha256"],
        alone["metrics"],
    )
    assert "reused" not in alone
    twins = read_json(other)["metrics"]["accuracy"] if method == "two_stage" else None
    assert result["metrics"].get("classifier_accuracy") == twins
    assert before == digests(other.parent.iterdir())


@pytest.mark.parametrize("fault", ["damaged", "unfinished", "another rate", "another precision"])
def test_other_weights_are_not_reused(plan, fault):
    def stop(stage, done, total):
        if fault == "unfinished":
            raise KeyboardInterrupt

    changed = {"another rate": "method.lr=0.01", "another precision": "precision=bfloat16"}
    cell, site = plan("naive", "precision=float32", changed.get(fault, "checkpoint_seconds=0"))
    with suppress(KeyboardInterrupt):
        run_cell(cell, site, stop)
    saved = newest_first(RunFolder(site.results_dir, cell).path)[0]
    if fault == "damaged":
        saved.write_bytes(saved.read_bytes()[:-9])
    result, stages = trained(*plan("sbdc", "precision=float32"))
    assert stages[-1] == "training"
    assert "reused" not in result
    assert saved.exists()


def test_cads_folds_never_take_a_classifier_that_saw_every_image(plan):
    run_cell(*plan("elr"))
    result, _ = trained(*plan("cad"))
    assert "reused" not in result
    assert list(result["stage_seconds"]) == ["classifier_1", "classifier_2"]


def test_another_guidance_samples_again_and_trains_nothing(plan):
    first, _ = trained(*plan("cad_oracle"))
    second, stages = trained(*plan("cad_oracle", "method.guidance=5"))
    assert (stages, second["weights_sha256"]) == ([], first["weights_sha256"])
    assert second["metrics"]["fid"] != first["metrics"]["fid"]
    twin = reusable_cell(plan("sbdc", "method.guidance=5")[0], None)
    assert twin.training_id == plan("naive")[0].training_id


def test_a_pause_at_the_end_of_a_stage_resumes_exactly_and_status_follows_the_stages(plan):
    cell, site = plan("tdsm")
    folder, rows = RunFolder(site.results_dir, cell), []

    class Stop(StopRequest):
        requested = False

        def take(self):
            raise KeyboardInterrupt

    def watch(stage, done, total):
        rows.extend(describe(read_statuses([folder]), Estimator(site)))
        pause.requested = done == total - 1

    pause = Stop()
    with pytest.raises(KeyboardInterrupt):
        run_cell(cell, site, watch, pause)
    assert (rows[0]["stage"], rows[0]["step"]) == ("training the classifier", 0)
    assert (folder.state(), folder.logged_steps()) == ("interrupted", 0)
    result, stages = trained(cell, site)
    straight, _ = trained(cell, replace(site, results_dir=site.results_dir / "straight"))
    assert (stages, result["weights_sha256"]) == (["training"], straight["weights_sha256"])


def test_stages_count_in_the_estimate(tmp_path, plan):
    def seconds(method, *settings):
        chosen = ["dataset=cifar10", "annotation=sym40", f"method={method}", "profile=paper"]
        cell, site = cell_and_site(*chosen, f"results_dir={tmp_path}", *settings)
        return Estimator(site)(cell).seconds(cell.training.steps)

    one = seconds("two_stage") - seconds("naive")
    assert one == pytest.approx(seconds("elr"), rel=0.01)
    folds = [seconds("cad", f"method.folds={n}") for n in (2, 5)]
    assert folds[1] - folds[0] == pytest.approx(3 * one)

    cell, site = plan("cad", "steps=20")
    spent = read_json(run_cell(cell, site))["stage_seconds"]
    assert Estimator(site)(cell).stages_seconds == pytest.approx(sum(spent.values()))


def test_an_oracle_must_be_declared(tmp_path):
    (tmp_path / "method").mkdir()
    text = "defaults: [cad_oracle, _self_]\n_declares_: {side_information: null}\n"
    (tmp_path / "method/quiet.yaml").write_text(text)
    cell, site = cell_and_site("--config-dir", str(tmp_path), "annotation=sym40", "method=quiet")
    with pytest.raises(UserError, match="must say so in `side_information`"):
        run_cell(cell, replace(site, results_dir=tmp_path))


def test_a_grid_varies_a_setting_unless_it_is_typed_or_absent(tmp_path):
    def taus(*settings):
        cells = grid_plan("+grid=cond_prior", *settings).cells
        return [cell.overrides.get("method.tau") for cell in cells]

    assert taus() == [0.3, 0.5, 0.7, 0.8, 0.9, 1.0]
    assert taus("method.tau=0.1", "methods=[cond_prior,edm]") == [0.1, None]
    (tmp_path / "grid").mkdir()
    for text, message in [("{method.tua: [1]}", "varies method.tua"), ("[1]", "must hold")]:
        (tmp_path / "grid/mine.yaml").write_text(f"include: [demo]\nvary: {text}\n")
        with pytest.raises(UserError, match=message):
            grid_plan("--config-dir", str(tmp_path), "+grid=mine")


def test_each_method_goes_to_its_own_report_with_its_figures(tmp_path, plan, no_pdf):
    short = ["method.timesteps=10", "method.last_beta=0.4"]
    for tau in (0.3, 1):
        run_cell(*plan("cond_prior", "annotation=clean", f"method.tau={tau}", *short))
    for method in ("naive", "rtdc"):
        run_cell(*plan(method))
    out = tmp_path / "reports"
    assert report.main([*CONFIGS, f"results_dir={tmp_path / 'results'}", f"reports_dir={out}"]) == 0
    methods = {
        name: {
            x.split(",")[2] for x in (out / f"{name}.csv").read_text().splitlines() if ",done" in x
        }
        for name in ("table1", "table2", "table3", "cond_prior")
    }
    assert list(methods.values()) == [{"naive"}, {"naive", "rtdc"}, set(), {"cond_prior"}]
    for name in ("samples", "variances", "trajectory", "embeddings"):
        with Image.open(out / f"cond_prior_{name}.png") as picture:
            assert len(picture.convert("L").getcolors()) > 50


def test_a_sweep_refuses_a_bad_schedule_before_it_trains(tmp_path, cache):
    argv = ["+grid=cond_prior", *CONFIGS, "dataset=bars", "method.tau=3", "resolution=8", cache]
    with pytest.raises(UserError, match=r"method cond_prior: the variance .* must be positive"):
        sweep.main([*argv, f"results_dir={tmp_path / 'results'}"])
    assert not (tmp_path / "results").exists()
