import csv
import shlex
from dataclasses import replace

import numpy as np
import pytest
import toys
import yaml
from helpers import DELTA_ON_BARS, TESTS, cell_and_site, grid_plan, read_json
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import save_generator

from benchmark import tune
from benchmark.config.arguments import parse_arguments
from benchmark.config.search import Range, plan_search
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError
from benchmark.launch import tuning
from benchmark.reporting.trials import Trial, report_search
from benchmark.runs.folder import RunFolder

BARS = [x for x in DELTA_ON_BARS[2:] if x != "method=delta"]
BARS.append("tensorboard=false")
pytestmark = pytest.mark.usefixtures("no_label_review", "no_pdf")


@pytest.fixture
def lab(tmp_path):
    for group in ("method", "dataset"):
        (tmp_path / "lab" / group).mkdir(parents=True)
    (tmp_path / "lab/dataset/bars.yaml").write_bytes(
        (TESTS / "configs/dataset/bars.yaml").read_bytes()
    )
    return tmp_path / "lab"


@pytest.fixture
def typed(lab, tmp_path, cache):
    folders = [f"results_dir={tmp_path / 'r'}", f"reports_dir={tmp_path}", cache]
    return ["--config-dir", str(lab), *BARS, "method=delta", *folders]


def search_of(*argv):
    return plan_search(parse_arguments(argv, "tune", None))


def trials_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_stopped_search_ends_with_each_trial_trained_once(typed, tmp_path, monkeypatch, capsys):
    execute, ran = tuning.execute, []

    def stopped_once(plan):
        stops = len(ran) == 4
        ran.extend(cells := plan.cells[:1] if stops else plan.cells)
        execute(replace(plan, cells=cells))
        if stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(tuning, "execute", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        tune.main([*typed, "trials=6"])
    assert tune.main([*typed, "trials=6"]) == 0
    trials = trials_in(tmp_path / "tune_delta_best.csv")
    assert sorted(x["folder"] for x in trials) == sorted(
        {RunFolder(tmp_path / "r", cell).path.name for cell in ran}
    )
    assert (len(ran), {cell.training.split for cell in ran}) == (6, {"val"})
    assert ran[0].overrides.keys().isdisjoint(["method.lr", "method.kappa"])
    said = capsys.readouterr().out
    assert "with their clean labels" in " ".join(said.split())
    compared = grid_plan(*shlex.split(said.splitlines()[-1])[2:]).cells
    assert {(x.method.name, x.training.steps) for x in compared} == {
        ("delta", 8),
        ("delta_best", 8),
    }
    assert (tmp_path / "tune_delta_best.png").exists()

    best = read_json(
        tmp_path / "r" / min(trials, key=lambda x: float(x["cw_fid"]))["folder"] / "result.json"
    )
    (cell,) = grid_plan(*typed[:2], "+grid=demo", "dataset=bars", "methods=delta_best").cells
    assert cell.method.settings() == best["settings"]["method"] | {"name": "delta_best"}
    assert cell.training.split == "test"


def test_the_likelihood_sees_no_test_image_and_no_true_label(typed, tmp_path, monkeypatch, capsys):
    real = toys.bars

    def loader(spoilt):
        def load(*arguments, **settings):
            data = real(*arguments, **settings)
            given = np.eye(4, dtype=bool)[data.train.labels]
            train = replace(data.train, labels=np.full(len(given), -1), given=given)
            test = replace(data.test, images=data.test.images * (not spoilt))
            return replace(data, train=train, test=test)

        return load

    with (tmp_path / "lab/dataset/bars.yaml").open("a") as file:
        file.write("given_kind: noisy\n")
    scores = []
    for spoilt in (False, True):
        monkeypatch.setattr(toys, "bars", loader(spoilt))
        folder = f"results_dir={tmp_path / str(spoilt)}"
        assert tune.main([*typed, folder, "annotation=real", "trials=2", "metric=likelihood"]) == 0
        scores.append([float(x["likelihood"]) for x in trials_in(tmp_path / "tune_delta_best.csv")])
    assert scores[0] == scores[1]
    assert "weak labels, not by clean ones" in " ".join(capsys.readouterr().out.split())


def test_a_trial_that_diverges_counts_and_is_not_repeated(typed, lab, tmp_path, monkeypatch):
    (lab / "method/wild.yaml").write_text(
        "takes: [ambiguous]\nfamily: diffusion\n_target_: delta_core.Naive\nversion: 1\n"
        "_search_: {lr: [0.002, 1.0e+30]}\n"
    )
    argv = [*typed, "method=wild", "trials=2", "extractor=none"]
    assert tune.main(argv) == 0
    assert [x["accuracy"] == "" for x in trials_in(tmp_path / "tune_wild_best.csv")] == [
        False,
        True,
    ]
    assert yaml.safe_load((lab / "method/wild_best.yaml").read_text())["lr"] == 0.002
    monkeypatch.setattr(tuning, "execute", lambda _: pytest.fail("trained again"))
    assert tune.main(argv) == 0


@pytest.mark.parametrize("choice", ["network", "stage"])
def test_the_best_file_alone_gives_the_best_trials_method(typed, tmp_path, choice):
    model = f"method.network.model={save_generator(tmp_path / 'ddpm')}"
    chosen = {
        "network": ["method=delta_fast", "method.network=pretrained", model],
        "stage": ["method=two_stage", "method.classifier=dirk"],
    }
    plain = [x for x in typed if not x.startswith("method.")]
    search = search_of(*plain, *chosen[choice], "name=best")
    best = Trial({"method.lr": 0.00123}, search.cell_with({"method.lr": 0.00123}), 1.0)
    report_search(search, [best])
    assert cell_and_site(*plain, "method=best")[0].method.arguments == best.cell.method.arguments


def test_the_first_trials_try_each_third_of_each_range():
    search = search_of("method=delta", "annotation=random", "trials=4")
    defaults, *others = tuning._with_next_round(search, [], [])
    assert defaults == search.defaults
    for key, span in search.space.items():
        shares = [np.log(x[key] / span.low) / np.log(span.high / span.low) for x in others]
        assert sorted(int(3 * share) for share in shares) == [0, 1, 2]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_later_trials_find_where_the_scores_are_good(seed):
    search = search_of("method=naive", "annotation=random", "trials=12", f"seed={seed}")
    settings, over = [], []
    while len(over) < 12:
        settings = tuning._with_next_round(search, settings, over)
        over = [Trial(x, search.cell, abs(np.log(x["method.lr"] / 0.005))) for x in settings]
    # Random trials would come this near at all three seeds 1 time in 100.
    assert min(trial.score for trial in over[4:]) < 0.04


@given(st.floats(1e-6, 1), st.floats(1.001, 100), st.floats(0, 1))
def test_a_rounded_proposal_stays_in_its_range(low, ratio, share):
    class Search:
        space = {"x": Range(low, low * ratio)}  # noqa: RUF012

    assert low <= tuning._rounded(Search, {"x": low * ratio**share})["x"] <= low * ratio


def test_every_built_in_method_has_a_space():
    kinds = {"noisy": "sym40", "ambiguous": "random", "semi": "labels10", "clean": "clean"}
    for name in Catalogue().names("method"):
        takes = Catalogue().load("method", name)["takes"]
        search = search_of(f"method={name}", f"annotation={kinds[takes[-1]]}")
        assert None not in search.defaults.values()


@pytest.mark.parametrize(
    ("setting", "space", "cause"),
    [
        ("split=test", "{lr: {factor: 2}}", "only split=val"),
        ("method.lr=0.1", "{lr: {factor: 2}}", "nothing is left"),
        ("seed=0", "{}", "declares no search space"),
        ("seed=0", "{rate: {factor: 2}}", "default is a number"),
        ("seed=0", "{lr: {low: 0, high: 1, log: true}}", "above 0"),
        ("seed=0", "{lr: {lo: 0}}", "unknown key"),
        ("seed=0", "{lr_decay_share: {factor: 4}}", "between 0 and 1"),
        ("metric=speedup", "{lr: {factor: 2}}", "cannot rank"),
        ("name=delta", "{lr: {factor: 2}}", "already"),
        ("metric=cw_fd", "{lr: {factor: 2}}", "cw_fid"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(typed, lab, tmp_path, setting, space, cause):
    (lab / "method/mine.yaml").write_text(
        "takes: [ambiguous]\nfamily: diffusion\n_target_: delta_core.Naive\nversion: 1\n"
        f"_search_: {space}\n"
    )
    with pytest.raises(UserError, match=cause):
        tune.main([*typed, "method=mine", setting])
    assert not (tmp_path / "r").exists()
