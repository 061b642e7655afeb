"""The manual's figures are those of the stored results."""

import os
import re
import shutil
from statistics import fmean

import pandas as pd
import pytest
import torch
from helpers import grid_plan, read_json
from manual import EXAMPLE, REFERENCE, load_hooks, page, prose
from matplotlib.figure import Figure
from PIL import Image

from benchmark import report
from benchmark.reporting import load_results
from benchmark.runs.folder import RunFolder

REWRITE = os.environ.get("DELTA_BENCH_REWRITE_GOLDEN")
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


def test_the_readmes_demo_table_is_the_reference_results():
    for cell in grid_plan("+grid=demo").cells:
        metrics = read_json(RunFolder(REFERENCE, cell).result())["metrics"]
        line = "{} | {cw_fid:.2f} | {consistency:.2f} | {accuracy:.2f} |"
        assert line.format(cell.method.label, **metrics) in page("README.md")


def test_the_figures_on_photographs_are_the_reference_results():
    cells = grid_plan("+grid=photos", "methods=guided,guided_naive").cells
    results = [read_json(RunFolder(REFERENCE / "photos", cell).result()) for cell in cells]
    guided, naive = (result["metrics"]["consistency"] for result in results)
    said = prose("docs/results.md")
    assert f"consistency of {guided:.0f}% and Guided-naive† {naive:.0f}%" in said
    assert f"right on {results[0]['protocol']['judge_accuracy']:.1f}%" in said
    assert f"| 10 | 4 | `guided`† | {guided:.1f} |" in next(load_hooks().guidance())


def test_the_figures_at_equal_time_are_the_reference_results():
    *_, table = load_hooks().equal_time()
    name, _, *gains, _, over_delta, over_two_stage = table.splitlines()[-1].strip("| ").split(" | ")
    assert name == "All six"
    assert f"CW-FD is {over_delta.split()[0]} times DELTA's" in prose("docs/results.md")
    lead = f"is {float(gains[1].split()[0])} points above that of Two-stage's generator"
    assert lead in prose("docs/results.md")
    for interval, even in ((gains[0], 0), (over_two_stage, 1)):  # "within the noise"
        _, low, high = map(float, re.findall(r"[-+]?[\d.]+", interval))
        assert low <= even <= high


def test_the_figures_of_table_5_are_the_reference_results():
    results = load_results(REFERENCE).query("method == 'delta'")

    def ratio(metric, schedule):
        chen, other = (results.value[results.metric == f"{x}.{metric}"] for x in ("chen", schedule))
        return fmean(chen) / fmean(other)

    assert f"about {ratio('minutes', 'delta'):.0f} times faster" in prose("docs/results.md")
    assert f"needs {ratio('network_calls', 'adaptive'):.0f} times fewer" in prose("docs/results.md")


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
        result = read_json(RunFolder(REFERENCE / "views", cell).result())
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


@pytest.mark.parametrize(
    "sweep",
    [
        "+grid=table1 seeds=0,1,2",
        "+grid=table2 seeds=0,1,2",
        "+grid=table3 seeds=0,1,2",
    ],
)
def test_the_stored_tables_are_of_todays_defaults(sweep):
    cells = grid_plan(*sweep.split()).cells
    assert [cell.title for cell in cells if not RunFolder(REFERENCE, cell).result()] == []


def test_the_learning_rates_are_the_stored_trials():
    distances = {}
    for cell in grid_plan("+grid=rates").cells:
        metrics = read_json(RunFolder(REFERENCE / "rates", cell).result())["metrics"]
        distances.setdefault(cell.method.arguments["lr"], []).append(metrics["cw_fid"])
    for rate, each in distances.items():
        assert f"| {rate} | {' | '.join(f'{x:.1f}' for x in each)} |" in page("docs/tuning.md")
    table = pd.DataFrame(distances)
    assert (table[0.002] > 1.02 * table.min(axis=1)).sum() == 1


def test_the_figures_on_sampling_are_the_reference_results():
    results = load_results(REFERENCE / "sampling")
    guided = results["evaluation.guidance"].notna()
    plain = results[~guided].query("metric == 'cw_fid'")
    by_steps = plain.pivot_table("value", ["method", "seed"], "evaluation.sampler_steps")
    assert (by_steps[12] / by_steps[18]).between(0.99, 1.01).tolist() == [True] * 6
    axes = ["metric", "method", "annotation.rate", "evaluation.guidance"]
    mean, said = results[guided].groupby(axes).value.mean(), prose("docs/results.md")
    delta, fast = mean["consistency", "delta", 0.4], mean["consistency", "delta_fast", 0.7]
    distance = mean["cw_fid", "delta", 0.4]
    assert f"from {delta[1]:.0f}% to {delta[3]:.0f}%" in said
    assert f"CW-FD from {distance[1]:.0f} to {distance[3]:.0f}" in said
    assert f"from {fast[1]:.0f}% to {fast[1.5]:.0f}%" in said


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


def test_the_logits_defaults_had_the_lowest_cw_fd_on_colour_images():
    cells = grid_plan("+grid=colour_logits", "methods=delta_fast", "extractor=judge").cells
    defaults = grid_plan("+grid=colour", "methods=delta_fast", "extractor=judge").cells

    def distance(cell):
        return read_json(RunFolder(REFERENCE / "colour", cell).result())["metrics"]["cw_fid"]

    for default in defaults:
        tried = [cell for cell in cells if cell.annotation == default.annotation]
        assert (len(tried), min(tried, key=distance).training_id) == (4, default.training_id)


@pytest.mark.parametrize(("version", "moved"), [(1, "fell to"), (2, "stayed at")])
def test_the_figures_on_collapse_are_the_reference_results(version, moved):
    typed = "+grid=collapse", "extractor=judge", f"method.version={version}", "seeds=0,1,2"
    cells = grid_plan(*typed).cells
    results = [read_json(RunFolder(REFERENCE / "collapse", cell).result()) for cell in cells]
    lost = fmean(len(result["label_review"].get("collapsed", ())) for result in results)
    matrices = torch.tensor([result["exhibits"]["transition"]["rows"] for result in results])
    count = f"{lost:.1f} classes" if lost else "none"
    assert f"version {version} lost {count}" in prose("docs/tuning.md").lower()
    assert f"{moved} {matrices.diagonal(dim1=1, dim2=2).mean():.2f}" in prose("docs/tuning.md")
