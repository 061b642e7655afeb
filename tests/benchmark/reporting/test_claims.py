import pytest
from helpers import grid_plan
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from benchmark.reporting.claims import Interval, findings, overall
from benchmark.reporting.results import Run
from benchmark.reporting.table_files import PAPER_TABLES

PROTOCOL = {"samples": 1, "reference": "", "reference_images": 1, "k": 3, "split": "test"}
PROTOCOL |= {"accuracy_images": 1, "extractor_sha256": "a"}


def found(number, metrics_by_method, profile="paper"):
    """On Sym-40%. Each method has a dict of metrics for each seed, or None where it is missing."""
    runs = []
    chosen = f"profile={profile}", "dataset=cifar10", "annotations=sym40", "seeds=[0,1,2]"
    for cell in grid_plan(f"+grid=table{number}", *chosen).cells:
        metrics = metrics_by_method.get(cell.method.name, [None] * 3)[cell.seed]
        state, study = "done" if metrics else "missing", {"levels": {"chen": 124, "delta": 16}}
        about = cell.settings(), cell.overrides, cell.display(), state, None
        runs.append(Run(*about, metrics or {}, PROTOCOL, study=study))
    return findings({number: PAPER_TABLES[f"table{number}"].tables(runs)})


def seeds(metric, *values):
    return [None if value is None else {metric: value} for value in values]


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=9))
def test_the_interval_is_students(values):
    assume(len(set(values)) > 1)
    ours, theirs = Interval.of(values), stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (ours.low, ours.high) == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("delta", "verdict", "pairs"),
    [
        ((9, 49, 88.9), "better", 3),  # which an unpaired interval could never tell
        ((11, 51, 91.1), "worse", 3),
        ((10, 50, 90), "no clear difference", 3),
        ((10.1, 50.1, 90.1), "no clear difference", 3),  # certain, but too small to matter
        ((5, 51, 85), "no clear difference", 3),
        ((1, None, None), "not enough runs", 1),
        ((None, 49, 89.01), "better", 2),
        ((None, None, None), "not enough runs", 0),
    ],
)
def test_a_verdict_pairs_the_seeds_and_knows_that_a_lower_distance_wins(delta, verdict, pairs):
    rivals = {"vanilla": seeds("fid", 10, 50, 90), "naive": seeds("fid", 110, 150, 190)}
    first, *_ = found(1, {**rivals, "delta": seeds("fid", *delta)})
    assert (first.metric.name, first.verdict, first.gain.n) == ("fid", verdict, pairs)
    assert first.quoted_gain == pytest.approx(3.33 - 3.47)


def test_beating_vanilla_is_not_enough_where_naive_is_better():
    means = {"vanilla": 30, "delta": 20, "naive": 10}
    first, *_ = found(1, {name: seeds("fid", x, x, x) for name, x in means.items()})
    assert (first.verdict, first.rival, first.gain.mean) == ("worse", "Naive", -10)


def test_delta_must_beat_every_rival_but_one_can_refute_it():
    def at(mean):
        return seeds("accuracy", mean - 0.01, mean, mean + 0.01)

    def verdict(**rivals):
        (one,) = found(3, {"delta": seeds("accuracy", 80, 80, 80), **rivals})
        return one.verdict, one.rival

    weak = dict.fromkeys(["vanilla", "ce", "mixup", "coteaching"], at(70))
    assert verdict(**weak, elr=at(75), pencil=at(60)) == ("better", "ELR")
    erratic = seeds("accuracy", 50, 85, 85)
    assert verdict(**weak, elr=at(75), pencil=erratic) == ("no clear difference", "PENCIL")
    assert verdict(**weak, elr=at(75)) == ("not enough runs", "ELR")
    assert verdict(elr=at(85), ce=seeds("accuracy", 99, None, None)) == ("worse", "ELR")


def test_the_speed_up_is_a_ratio_held_to_one_but_not_to_the_papers_factor():
    def timed(minutes, accuracy):
        chen = {"chen.minutes": minutes, "chen.accuracy": 80, "chen.network_calls": 1}
        return chen | {"delta.minutes": 1, "delta.accuracy": accuracy, "delta.network_calls": 1}

    faster, no_worse, as_quoted = found(5, {"delta": [timed(m, 79.9) for m in (4, 8, 6)]})
    assert faster.gain.mean == pytest.approx(192 ** (1 / 3))
    assert [(one.bar, one.verdict) for one in (faster, no_worse, as_quoted)] == [
        *((1, "better"), (-0.5, "no worse"), (27.5, "not testable here"))
    ]


@pytest.mark.parametrize(
    ("better", "unclear", "worse", "untested", "verdict"),
    [
        (7, 0, 0, 0, "holds"),
        (5, 0, 2, 0, "mostly holds"),
        (6, 0, 0, 1, "mostly holds"),
        (3, 4, 0, 0, "partly holds"),
        (3, 1, 3, 0, "mixed"),
        (0, 7, 0, 0, "no clear difference"),
        (0, 5, 2, 0, "not supported"),
        (2, 0, 5, 0, "mostly fails"),
        (0, 0, 7, 0, "fails"),
        (1, 0, 1, 5, "not enough runs"),
        (0, 0, 0, 0, "not enough runs"),
    ],
)
def test_a_claims_verdict_is_in_proportion(better, unclear, worse, untested, verdict):
    outcomes = ["better"] * better + ["no clear difference"] * unclear + ["worse"] * worse
    assert overall([*outcomes, *["not enough runs"] * untested, "not testable here"]) == verdict


def test_the_smoke_test_gives_no_verdict():
    scores = {"delta": seeds("fid", 1, 1, 1), "vanilla": seeds("fid", 9, 9, 9)}
    assert (len(found(1, scores, "small")), found(1, scores, "quick")) == (1, [])
