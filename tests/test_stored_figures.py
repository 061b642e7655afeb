"""The manual's figures are those of the stored results."""

import os
import re
import shutil

import pandas as pd
import pytest
from helpers import grid_plan
from manual import EXAMPLE, PAGES, REFERENCE, load_filler, page
from matplotlib.figure import Figure
from PIL import Image

from benchmark import report
from benchmark.reporting.results import read_runs, result_files
from benchmark.runs.folder import RunFolder
from benchmark.runs.records import read_result

REWRITE = os.environ.get("DELTA_BENCH_REWRITE_GOLDEN")
SAMPLE = [
    "dataset.class_sizes.train=[224,259,256,231,254,253,247,254,272,250]",
    "dataset.class_sizes.val=[46,47,42,58,36,61,57,49,50,54]",
]
NOISY_CLASSIFIERS = ("ce", "elr", "coteaching", "mixup", "pencil")


def test_the_example_report_is_the_reference_results(tmp_path, monkeypatch):
    def blank(figure, file, **options):
        Image.new("L", (1, 1)).save(file, "png")

    def content(path):
        return re.sub(rb"base64,[\w+/=]+", b"", path.read_bytes())

    # A picture's bytes depend on matplotlib's version, so none is drawn or compared.
    monkeypatch.setattr(Figure, "savefig", Figure.savefig if REWRITE else blank)
    monkeypatch.setattr(report, "write_pdf", lambda *_: None)  # the example has no PDF
    assert report.main([f"results_dir={REFERENCE}", f"reports_dir={tmp_path}"]) == 0
    suffixes = (".md", ".tex", ".csv", ".html", ".bib")
    names = [x.name for x in tmp_path.iterdir() if x.suffix in suffixes and x.name != "report.tex"]
    kept = {path.name: content(path) for path in EXAMPLE.iterdir()}
    for name in names if REWRITE else ():
        shutil.copy(tmp_path / name, EXAMPLE)
    assert sorted(names) == sorted(kept)
    assert [name for name in names if content(tmp_path / name) != kept[name]] == []


def test_the_views_are_those_that_did_best_in_the_stored_curves():
    methods, views = NOISY_CLASSIFIERS, ("crop_half", "plain")
    final = {
        (method, view): pd.read_csv(REFERENCE / f"memorisation/{method}-{view}.csv").accuracy.iloc[
            -1
        ]
        for method in methods
        for view in views
    }
    cells = grid_plan("+grid=controls", "annotations=sym40").cells
    chosen = {cell.method.name: cell.method.arguments["view"] for cell in cells}
    assert chosen == {x: max(views, key=lambda view: final[x, view]) for x in methods}


@pytest.mark.parametrize("annotation", ["asym40", "random", "labels10"])
def test_the_views_are_those_that_did_best_on_held_out_images(annotation):
    accuracy = {}
    for cell in grid_plan("+grid=views", f"annotations={annotation}").cells:
        result = read_result(RunFolder(REFERENCE / "views", cell).result())
        by_view = accuracy.setdefault(cell.method.name, {})
        by_view[cell.method.arguments["view"]] = result["metrics"]["accuracy"]
    cells = grid_plan(
        "+grid=table3", f"annotations={annotation}", f"methods={','.join(accuracy)}"
    ).cells
    chosen = {cell.method.name: cell.method.arguments["view"] for cell in cells}
    assert chosen == {method: max(each, key=each.get) for method, each in accuracy.items()}


def test_a_classifier_has_one_column_of_table_3_whatever_its_view():
    assert "view=" not in page(EXAMPLE / "table3.md")


@pytest.mark.parametrize(
    "sweep",
    [
        ["+grid=table1", "datasets=cifar10"],
        ["+grid=table1", "datasets=imagenette", *SAMPLE],
        ["+grid=table2"],
        ["+grid=table3"],
        ["+grid=table4", "datasets=cifar10n"],
        ["+grid=table5"],
    ],
    ids=lambda sweep: " ".join(sweep[:2]),
)
def test_the_stored_tables_are_of_todays_defaults(sweep):
    runs = load_filler().stored(*sweep, "profile=latent", "seeds=0,1,2")
    assert {run.seed for run in runs} == {0, 1, 2}


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_tables_are_up_to_date(name):
    """`python scripts/fill_manual.py` rewrites them."""
    filler, text = load_filler(), page(name)
    assert len(filler.TABLE.findall(text)) == text.count("<!-- filled")
    assert (name in filler.PAGES) == ("<!-- filled" in text)
    assert filler.filled(text) == text


def test_a_wrong_figure_or_default_would_be_noticed():
    for name, entry in {"README.md": r"(?<=\| )\d+", "docs/tuning.md": r"(?<=\| `)\d+"}.items():
        spoilt = re.sub(entry, "12345", page(name), count=1)
        assert spoilt != page(name) == load_filler().filled(spoilt)


def runs_in(folder):
    return read_runs(result_files(REFERENCE / folder))


def test_every_method_of_the_tables_had_as_many_trials_and_has_its_best():
    searches = {}
    # The trial with the fewest changed settings is the one that its search began with.
    for run in sorted(runs_in("tuning"), key=lambda run: len(run.overrides)):
        searches.setdefault(run.name("method"), []).append(run)
    cells = grid_plan("+grid=all", "profile=latent", "datasets=cifar10").cells
    assert {name: len(trials) for name, trials in searches.items()} == {
        cell.method.name: 4 for cell in cells
    }
    for name, (first, *others) in searches.items():
        if "cw_fid" in first.metrics:
            best = min(others, key=lambda run: run.metrics["cw_fid"])
            wins = best.metrics["cw_fid"] < 0.98 * first.metrics["cw_fid"]
        else:
            best = max(others, key=lambda run: run.metrics["accuracy"])
            wins = best.metrics["accuracy"] > first.metrics["accuracy"] + 0.5
        chosen = (best if wins else first).settings
        about = name, chosen["annotation"]["name"]
        (cell,) = [x for x in cells if (x.method.name, x.annotation.name) == about]
        assert (cell.method.settings(), chosen["split"]) == (chosen["method"], "val")


def test_the_logits_defaults_are_near_the_best_for_all_data():
    trials, (cell, *_) = {}, grid_plan("+grid=logits").cells
    for run in runs_in("logits"):
        by_pair = trials.setdefault((run.profile, run.setting("space.dims")), {})
        by_pair[run.setting("method.kappa"), run.setting("method.cls_weight")] = run.metrics[
            "cw_fid"
        ]
    default = cell.method.arguments["kappa"], cell.method.arguments["cls_weight"]
    assert [len(each) for each in trials.values()] == [5] * 4
    assert max(each[default] / min(each.values()) for each in trials.values()) < 1.15
