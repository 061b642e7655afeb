"""Reports of methods that trained in an encoder's features, on made-up results."""

import csv
import html
import re

import pytest
from helpers import grid_plan
from made_up import DRAWN_GREY, NEAREST_GREY, cell_of, store, store_latent
from pasting import assert_pastes, caption_of, needs_latex

from benchmark import report
from benchmark.reporting import figures, formats, full_report, grid_report, sections
from benchmark.reporting.layout import joint_caption
from benchmark.reporting.results import read_runs, result_files
from benchmark.reporting.samples import samples_caption, samples_figure
from benchmark.reporting.table import build_tables
from benchmark.reporting.table_files import PAPER_TABLES

LATENT = "profile=latent dataset=cifar10"
SUBSET = [
    f"dataset.class_sizes.{x}={[n] * 10}".replace(" ", "") for x, n in [("train", 250), ("val", 50)]
]
DISTANCES = {"delta": 80.0, "vanilla": 400.0, "naive": 320.0}
SAMPLE_TABLES = ["table1", "table2", "table4", "lambda"]


def made_up_scores(cell):
    """DELTA wins by far, but not with few labels or at lambda 1. It is second in accuracy."""
    name, distance = cell.method.name, DISTANCES.get(cell.method.name, 160.0)
    if name == "delta" and cell.annotation.name.startswith("labels"):
        distance = 640.0
    if "method.elr_strength" in cell.overrides:
        distance = 777.0
    accuracy = {"delta": 94.0, "elr": 96.0}.get(name, 90.0)
    return distance, accuracy


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Two seeds of each table, Imagenette on a subset, drawn images, and a smoke test's result."""
    results, out = (tmp_path_factory.mktemp(name) for name in ("results", "reports"))
    grids = [["+grid=table1", *SUBSET], ["+grid=table2"], ["+grid=table4"], ["+grid=lambda"]]
    grids += [["+grid=table3", "methods=[delta,ce,elr,dash]", "annotations=[sym40,labels1]"]]
    cells = [x for grid in grids for x in grid_plan(*grid, "profile=latent", "seeds=[0,1]").cells]
    cells += grid_plan("+grid=figure5", "profile=latent", "render=true").cells
    for cell in {cell.evaluation_id: cell for cell in cells}.values():
        store_latent(results, cell, *made_up_scores(cell))
    for method in ("delta", "vanilla"):
        store(results, cell_of(f"method={method}"), 1.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(full_report, "ENGINES", ())
        patch.setattr(figures.Picture, "pdf", b"")
        patch.setattr(sections, "write_table_pictures", lambda *_: [])
        assert report.main([f"results_dir={results}", f"reports_dir={out}"]) == 0
    return out


def latent_part(written, name):
    parts = (written / f"{name}.md").read_text(encoding="utf-8").split("### ")
    (part,) = [x for x in parts if re.match(".*: .*CIFAR.*profile latent, dinov2-small", x)]
    return part


def on_page(written, anchor):
    page = (written / "index.html").read_text(encoding="utf-8")
    return html.unescape(page.partition(f'<h2 id="{anchor}">')[2].partition("<h2")[0])


def tables_in(results_dir, only=()):
    return build_tables(read_runs(result_files(results_dir)), "Runs", only)


@pytest.mark.parametrize("name", SAMPLE_TABLES)
def test_a_table_of_samples_has_its_controls_and_says_what_was_seen(written, name):
    text, short = latent_part(written, name), (written / f"{name}.tex").read_text(encoding="utf-8")
    for part in ("Density", "Coverage", "CW-FD", "Real images", "Gaussian", "36.00", "27.50"):
        assert (part in text, part in short) == (True, True), part
    assert "pretrained facebook/dinov2-small, not pixels, and their samples were scored" in text
    assert "one Gaussian a class, fitted to the true labels" in text
    assert "a subset of 10,000 training and 3,000 test images" in text
    assert "steps, a subset. In pretrained dinov2-small features." in short
    assert not re.findall(r"FID|\bIS\b|omitted", text + short)


def test_a_table_of_classifiers_states_the_views_and_has_no_controls(written):
    text = latent_part(written, "table3")
    assert "facebook/dinov2-small, not pixels. " in text
    assert "cached flipped-and-cropped copy. A strong view is a cached RandAugment copy" in text
    assert "{*}Given side information" in caption_of(written / "table3.tex")
    assert "Gaussian" not in text
    assert "RandAugment" not in latent_part(written, "table1")


def test_a_subset_of_imagenette_is_its_block_of_table_1(written):
    text = latent_part(written, "table1")
    assert text.startswith("Table 1: CIFAR-10, Imagenette, profile latent, dinov2-small")
    assert "a subset of 2,500 training and 500 test images." in text.rpartition("Imagenette: ")[2]
    assert not re.findall("class.?_sizes|missing", text)


def test_a_subset_is_named_where_the_whole_dataset_was_run_too(tmp_path):
    for part in ("", " ".join(SUBSET)):
        store(tmp_path, cell_of(f"profile=small dataset=imagenette {part}"), 1.0)
    whole, subset = sorted(tables_in(tmp_path), key=lambda table: len(table.subject))
    assert whole.subject.replace("Imagenette", "Imagenette (subset)") == subset.subject
    assert ["2,500 training" in joint_caption([table]) for table in (whole, subset)] == [
        False,
        True,
    ]


def test_rendered_runs_and_the_ablation_add_no_rows_to_the_tables_of_features(written):
    for name in ("table1", "table2", "table3"):
        assert "elr_strength" not in (written / f"{name}.csv").read_text(encoding="utf-8")
        assert "render" not in latent_part(written, name)
    assert "Real features, rendered" in (written / "table1.md").read_text(encoding="utf-8")
    lines = csv.DictReader((written / "lambda.csv").read_text(encoding="utf-8").splitlines())
    means = [float(x["mean"]) for x in lines if x["metric"] == "cw_fid"]
    assert means == [80, 777, 80, 777, 36, 27.5]
    assert re.search(r"lambda, method.elr_strength, is [\d.]+ unless", on_page(written, "lambda"))


def test_the_first_page_tells_each_kind_from_the_strongest_profile(written):
    page = on_page(written, "found")
    said = dict(re.findall(r"<strong>(.*)\.</strong> (.*)</p>", page))
    assert said["Noisy labels"] == (
        "DELTA's samples are closer to real images than those of Naive and Vanilla in 4 of 4 "
        "settings, at 0.25 times the best rival's distance. On CIFAR-10 (Sym-40%), DELTA's CW-FD "
        "is 80.0 against Naive's 320.0, and 92% of its samples are of the requested class, against "
        "68%. Metric by metric, DELTA is clearly better in 28 of 28 comparisons and clearly worse "
        "in none. Its distance is 0.50 times that of the best noise-robust diffusion baseline. As "
        "a classifier it is 2.0 points behind Table 3's best ordinary one. (profile latent, "
        "dinov2-small features; 2 seeds)"
    )
    assert "better in 4 of 28 comparisons and clearly worse in 24." in said["Few labels"]
    assert "in 0 of 4 settings, at 2.00 times" in said["Few labels"]
    assert "profile latent" in said["Candidate sets"]
    assert "On CIFAR-10N worst, DELTA's CW-FD is 80.0" in said["People's labels"]
    assert page.count("<img") == 1
    assert "Tiles are generated images" in page


def test_the_claims_are_counted_and_each_table_has_its_command(written):
    page = on_page(written, "overview")
    row = re.sub(r"<.*?>", "|", re.findall("DELTA beats Vanilla.*", page)[0])
    assert re.findall(r"[^|]+", row)[1:] == ["mostly holds", "60", "0", "24", "0"]
    assert page.count("The paper's claims") == 2  # The rendered runs are judged by themselves.
    for number in range(1, 6):
        assert f'make table{number} ARGS="profile=paper"' in page


def test_a_table_of_wide_numbers_keeps_its_rows_and_controls(tmp_path):
    for cell in grid_plan("+grid=table1", "profile=latent").cells:
        store_latent(tmp_path, cell, 1234567.0)
    text = PAPER_TABLES["table1"].for_a_paper(tables_in(tmp_path))[".tex"]
    assert [text.count(x) for x in ("1234567.00", "& 36.00", "& 27.00")] == [2 * 19, 2, 2]


@needs_latex
def test_the_tables_paste(written, tmp_path):
    assert_pastes(written, [*SAMPLE_TABLES, "table3"], tmp_path)


def test_a_sweep_that_asks_for_the_distance_alone_gets_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(figures, "write_table_pictures", lambda *_: [])
    for dims in (32, 384):
        store_latent(tmp_path, cell_of(f"{LATENT} space.dims={dims}"))
    grid_report.write_report(read_runs(result_files(tmp_path)), tmp_path, "mine", "Mine", ["fid"])
    swept = (tmp_path / "mine_sweep.md").read_text(encoding="utf-8")
    printed = capsys.readouterr().out
    for part in ("Dens", "Cover", "Real images", "Gaussian", "dinov2-small features", "subset"):
        assert (part in printed, part in swept) == (True, True), part
    for text in (swept, (tmp_path / "mine.md").read_text(encoding="utf-8")):
        assert ("facebook/dinov2-small" in text, "10,000" in text) == (True, True)
    captions = re.findall(r"(?s)\n(Profile .*?)\n\n", printed)
    assert [caption.count("\n") <= 2 for caption in captions] == [True, True]
    assert f"Notes:   {tmp_path / 'mine.md'}\n" in printed
    assert "| Control | Gaussian | 384 | 2.70 |" in swept


def test_accuracy_alone_brings_no_metrics_of_samples(tmp_path):
    store_latent(tmp_path, cell_of(LATENT))
    (table,) = tables_in(tmp_path, ["accuracy"])
    assert ([metric.name for metric in table.metrics], table.controls) == (["accuracy"], [])


@pytest.mark.parametrize(
    ("typed", "grey", "said"),
    [
        ("", NEAREST_GREY, "not generated: each is the held-out photograph nearest"),
        ("", NEAREST_GREY, "judge the sample, not the photograph"),
        ("render=true", DRAWN_GREY, "a renderer drew each"),
        ("render=true", DRAWN_GREY, "ddpm-cifar10-32 has seen CIFAR-10's training images"),
    ],
)
def test_a_figure_says_what_its_tiles_are(tmp_path, typed, grey, said):
    for method in ("delta", "vanilla"):
        store_latent(tmp_path, cell_of(f"{LATENT} method={method} {typed}"))
    (table,) = tables_in(tmp_path)
    _, *strips = samples_figure(table, 2).axes[0].images
    assert [strip.get_array().max() for strip in strips] == [grey] * 2
    assert said in samples_caption("", table)


def test_rendered_scores_have_a_table_of_their_own_with_the_renderers_ceiling(tmp_path):
    store_latent(tmp_path, cell_of(LATENT), 55.0)
    store_latent(tmp_path, cell_of(f"{LATENT} render=true"), 65.0)
    plain, rendered = sorted(tables_in(tmp_path), key=lambda table: table.run.is_rendered)
    assert [x.rows[0].mean("cw_fid") for x in (plain, rendered)] == [55, 65]
    assert {x.label: x.mean("cw_fid") for x in rendered.controls}["Real features, rendered"] == 77
    text = formats.markdown([rendered])
    assert "Real features, rendered" in text
    assert "A renderer drew the images" in text
    assert "were scored in them" not in text
    assert "were scored in them" in formats.markdown([plain])


def test_a_long_list_is_not_spelt_out_in_a_label(tmp_path):
    for first in (1, 2):
        store(tmp_path, cell_of(f"method.class_prior=[{first}{',100' * 9}]"), 1.0)
    labels = re.findall(r"\| (DELTA.*?) \|", formats.markdown(tables_in(tmp_path)))
    assert len(set(labels)) == 2
    assert all("10 values" in label and "100,100" not in label for label in labels)


def test_the_smoke_test_alone_gives_numbers_and_no_verdict(tmp_path, no_pdf):
    for seed in (0, 1):
        for method, distance in (("delta", 1.0), ("vanilla", 9.0)):
            store(tmp_path / "results", cell_of(f"method={method} seed={seed}"), distance)
    assert report.main([f"results_dir={tmp_path / 'results'}", f"reports_dir={tmp_path}"]) == 0
    first, page = on_page(tmp_path, "found"), (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "DELTA's FD is 1.0 against Vanilla's 9.0. (profile quick" in first
    assert "gives no verdict on the paper. For the paper's data on a CPU, run make" in first
    assert not re.findall(r'[Cc]learly|<td class="(?:holds|fails)', page)
    assert "quoted" not in on_page(tmp_path, "table1") + on_page(tmp_path, "table3")
