"""The manual's figures are those of the stored results."""

import os
import re
import shutil
from statistics import fmean

import pandas as pd
import pytest
from helpers import grid_plan, read_json
from manual import EXAMPLE, REFERENCE, load_hooks, page, prose
from matplotlib.figure import Figure
from PIL import Image

from benchmark import report
from benchmark.reporting import load_results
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


def test_the_figures_on_photographs_are_the_reference_results():
    cells = grid_plan("+grid=photos", "methods=guided,guided_naive").cells
    results = [read_result(RunFolder(REFERENCE / "photos", cell).result()) for cell in cells]
    guided, naive = (result["metrics"]["consistency"] for result in results)
    said = prose("docs/results.md")
    assert f"consistency of {guided:.0f}% and Guided-naive† {naive:.0f}%" in said
    assert f"right on {results[0]['protocol']['judge_accuracy']:.1f}%" in said
    assert f"| 10 | 4 | `guided`† | {guided:.1f} |" in next(load_hooks().guidance())


def test_the_views_are_those_that_did_best_in_the_stored_curves():
    methods, views = NOISY_CLASSIFIERS, ("crop_half", "plain")
    final = {
        (method, view): pd.read_csv(REFERENCE / f"memorisation/{method}-{view}.csv").accuracy.iloc[
            -1
        ]
        for method in methods
        for view in views
    }
    for view in views:
        line = " | ".join(f"{final[method, view]:.2f}" for method in methods)
        assert f"| `{view}` | {line} |" in page("docs/tuning.md")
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
    for view in ("crop_half", "plain"):
        methods = NOISY_CLASSIFIERS if annotation == "asym40" else accuracy
        line = " | ".join(f"{accuracy[method][view]:.2f}" for method in methods)
        assert f"| `{view}` | {line} |" in page("docs/tuning.md")
    cells = grid_plan(
        "+grid=table3", f"annotations={annotation}", f"methods={','.join(accuracy)}"
    ).cells
    chosen = {cell.method.name: cell.method.arguments["view"] for cell in cells}
    assert chosen == {method: max(each, key=each.get) for method, each in accuracy.items()}


def test_the_speeds_are_the_stored_ones():
    figures = read_json(REFERENCE / "speed" / "throughput.json")
    for method, variants in figures["throughput"].items():
        plain, ours = (variants[name]["step_seconds"] for name in ("plain", "eager"))
        line = f"| `{method}` | {plain:.2f} | {ours:.2f} | {plain / ours:.2f} |"
        assert line in page("docs/results.md")
    plain, ours = figures["sampler_passes_per_second"].values()
    assert f"sampler is {ours / plain:.2f} times as fast" in prose("docs/results.md")


def test_a_classifier_has_one_column_of_table_3_whatever_its_view():
    assert "view=" not in page(EXAMPLE / "table3.md")


def stored(*sweep):
    """The three seeds of a latent sweep. One that is not of today's defaults is not found."""
    cells = grid_plan(*sweep, "profile=latent", "seeds=0,1,2").cells
    paths = {cell.evaluation_id: RunFolder(REFERENCE, cell).result() for cell in cells}
    assert [cell.title for cell in cells if not paths[cell.evaluation_id]] == []
    return [read_result(path) for path in paths.values()]


def mean(results, metric):
    return fmean(result["metrics"][metric] for result in results)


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
    assert {result["seed"] for result in stored(*sweep)} == {0, 1, 2}


def test_the_readmes_table_is_the_reference_results():
    results = stored("+grid=table1", "datasets=cifar10")

    def of(annotation, method):
        return [x for x in results if (x["annotation"], x["method"]) == (annotation, method)]

    for annotation in ("sym40", "asym40", "random", "labels1"):
        each = [of(annotation, method) for method in ("naive", "vanilla", "delta")]
        cells = [f"{mean(x, 'cw_fid'):.0f} ({mean(x, 'consistency'):.0f}%)" for x in each]
        assert f"| {' | '.join(cells)} |" in page("README.md")
    clean = of("clean", "edm")
    real = clean[0]["protocol"]["real_images"]["cw_fid"]
    assert f"{mean(clean, 'cw_fid'):.0f}, and real test images {real:.0f}" in prose("README.md")


def test_the_figures_of_table_5_are_the_reference_results():
    results, said = stored("+grid=table5"), prose("docs/results.md")
    faster = mean(results, "chen.minutes") / mean(results, "delta.minutes")
    assert f"about {faster:.0f} times faster" in said
    ours, theirs = (mean(results, f"{x}.accuracy") for x in ("delta", "chen"))
    assert f"{ours:.1f}% against {theirs:.1f}%" in said


def test_every_method_of_the_tables_had_as_many_trials_and_has_its_best():
    studies = load_hooks().studies()
    cells = grid_plan("+grid=all", "profile=latent", "datasets=cifar10").cells
    assert {name: len(trials) for name, trials in studies.items()} == {
        cell.method.name: 4 for cell in cells
    }
    for name, (first, *others) in studies.items():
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
    trials, (cell, *_) = load_hooks().logit_trials(), grid_plan("+grid=logits").cells
    default = cell.method.arguments["kappa"], cell.method.arguments["cls_weight"]
    assert [len(each) for each in trials.values()] == [5] * 4
    assert max(each[default] / min(each.values()) for each in trials.values()) < 1.15


def test_the_figures_on_guidance_are_the_reference_results():
    results = load_results(REFERENCE / "sampling")
    scores = results.groupby(["metric", "evaluation.guidance"]).value.mean()
    consistency, distance, said = scores["consistency"], scores["cw_fid"], prose("docs/results.md")
    assert f"from {consistency[1]:.0f}% to {consistency[3]:.0f}%" in said
    assert f"CW-FD from {distance[1]:.0f} to {distance[3]:.0f}" in said
