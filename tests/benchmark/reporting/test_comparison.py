"""Comparing a method with its rivals, and ranking them all on the leaderboard."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from manual import REFERENCE
from scipy import stats
from selenium.webdriver.support.ui import Select

from benchmark import compare
from benchmark.errors import UserError
from benchmark.reporting.columns import chosen_metrics
from benchmark.reporting.comparison import Gain, comparisons, mean_ranks
from benchmark.reporting.leaderboard import write_leaderboard
from benchmark.reporting.results import UNLISTED, Run, read_runs, result_files
from benchmark.reporting.table import Entry, Row, Table

(ACCURACY,) = chosen_metrics(["accuracy"])


def table_of(scores):
    """`scores` has the axes cell, method and seed. The methods are called 0, 1 and so on."""

    def row(cell, method, values):
        runs = [
            Run(
                {"seed": n, "method": {"name": str(method)}},
                {},
                {"method": {}},
                metrics={"accuracy": x},
            )
            for n, x in enumerate(values)
        ]
        return Row(str(cell), str(method), runs, {"accuracy": Entry(np.mean(values), None, 3)})

    rows = [row(c, m, x) for c, cell in enumerate(scores) for m, x in enumerate(cell)]
    return Table("", "", [ACCURACY], rows)


@pytest.mark.parametrize(("cells", "methods", "seeds"), [(1, 2, 3), (8, 2, 3), (4, 5, 5)])
def test_under_no_true_difference_at_most_5_percent_of_tables_have_a_win(cells, methods, seeds):
    rng, tables = np.random.default_rng(0), 1500
    scores = rng.normal(size=(tables, cells, methods, seeds))
    scores += 10 + rng.normal(size=(tables, cells, 1, seeds))  # A seed is easy or hard for all.
    outcomes = [{x.outcome for x in comparisons([table_of(one)], "0")} for one in scores.tolist()]
    for outcome in ("better", "worse"):
        assert np.mean([outcome in found for found in outcomes]) <= 0.05


def test_a_gain_is_over_the_best_rival_with_students_corrected_interval():
    ours, best = [9.0, 9.6, 9.4], [5.0, 5.5, 5.4]
    won, _ = comparisons([table_of([[ours, [1.0, 2.0, 3.0], best]] * 2)], "0")
    theirs, found = (
        stats.ttest_rel(ours, best).confidence_interval(1 - 0.05 / 2),
        won.gain.interval(2),
    )
    assert (won.rival.label, won.outcome, won.among) == ("2", "better", 2)
    assert (found.low, found.high) == pytest.approx(tuple(theirs))


def test_a_tie_is_decided_by_as_many_seeds_as_it_says():
    def with_seeds(count):
        values = np.random.default_rng(0).normal(size=count)
        return Gain(list(1 + (values - values.mean()) / values.std(ddof=1)), scale=10)

    more = with_seeds(3).further_seeds(among=6)
    outcomes = [with_seeds(3 + x).outcome(6) for x in (0, more - 1, more)]
    assert outcomes == ["no clear difference"] * 2 + ["better"]
    assert Gain([0.01, 0.011], scale=10).further_seeds(1) is None


def test_only_the_methods_that_have_every_cell_are_ranked_and_ties_share():
    first, second = table_of([[[3], [2], [9]], [[5], [5]]]).groups.values()
    assert mean_ranks([first, second], ACCURACY) == {"0": 1.25, "1": 1.75}


def test_the_command_merges_folders_and_calls_only_that_method_ours(tmp_path, capsys):
    for method, folder in {"delta": "a/deep/er", "naive": "b", "vanilla": "b/old"}.items():
        for run in REFERENCE.glob(f"cifar10-random-{method}-latent-*"):
            shutil.copytree(run, tmp_path / folder / run.name)
    (tmp_path / "b/old" / UNLISTED).touch()
    argv = [f"results_dir=[{tmp_path / 'a'},{tmp_path / 'b'}]", f"reports_dir={tmp_path}"]
    assert compare.main([*argv, "method=delta", "metrics=cw_fid"]) == 0
    (found,) = csv.DictReader((tmp_path / "compare_delta.csv").read_text().splitlines())
    assert (found["rival"], found["pairs"], found["outcome"]) == ("Naive", "3", "better")
    tex = (tmp_path / "compare_delta.tex").read_text(encoding="utf-8")
    assert (tex.count("(ours)"), r"DELTA (ours) & \textbf{" in tex, "bullet" in tex) == (1, 1, 1)
    assert "mean rank is 1.00 of 2" in " ".join(capsys.readouterr().out.split())
    for wrong, said in {"method=detla": "delta", f"results_dir={tmp_path},typo": "typo"}.items():
        with pytest.raises(UserError, match=said):
            compare.main([*argv, "method=delta", wrong])


def test_the_leaderboard_sorts_filters_and_keeps_a_name_as_text(browser, tmp_path):
    runs = read_runs(result_files(*REFERENCE.glob("cifar10-*-latent-seed0-*")))
    named = {"label": "<b>A & B</b>", "position": None}
    runs = [
        replace(x, display=x.display | {"method": named}) if x.name("method") == "naive" else x
        for x in runs
    ]
    write_leaderboard(runs, tmp_path)
    browser.get((tmp_path / "leaderboard.html").as_uri())
    Select(browser.find_element("id", "kind")).select_by_value("Few labels")
    table = browser.find_elements("css selector", "section:not([hidden]) table")[1]
    headings = table.find_elements("tag name", "button")
    assert [x.text for x in headings] == ["Method", "1% Labels", "10% Labels"]
    for descending in (False, True):
        headings[1].click()
        values = [float(x.text) for x in table.find_elements("css selector", "td:nth-child(2)")]
        assert len(values) > 2
        assert values == sorted(values, reverse=descending)
    assert named["label"] in table.text
