"""`make report` on made-up results: layouts, quoted numbers, states, and the commands that fill."""

import csv
import re
import shlex
from dataclasses import replace

import pytest
from helpers import TESTS, grid_plan
from made_up import assert_golden, cell_of, store
from matplotlib.figure import Figure
from pasting import assert_pastes, caption_of, compile_latex, needs_latex

from benchmark import report
from benchmark.reporting import full_report, plots
from benchmark.reporting.missing_cells import GridMatcher, GridRuns
from benchmark.runs.folder import RunFolder
from benchmark.support.files import file_lock

HOSTILE = r"<script>&_100% \input{x} $y$ #1 ^~ [é] | *"


def timed(results, cell, chen_minutes):
    metrics = {"chen.accuracy": 80.0, "delta.accuracy": 81.0 + cell.seed}
    metrics |= {"chen.minutes": chen_minutes, "delta.minutes": 2.0}
    metrics |= {"chen.network_calls": 1240.0, "delta.network_calls": 160.0}
    metrics |= {"adaptive.accuracy": 79.0, "adaptive.minutes": 1.0, "adaptive.network_calls": 40}
    levels = {"chen": 124, "delta": 16, "adaptive": 64}
    extra = {"study": {"levels": levels}, "hardware": {"gpu": "A100"}}
    store(results, cell, 0, metrics=metrics, **extra)


def write(results, out, *settings):
    assert report.main([f"results_dir={results}", f"reports_dir={out}", *settings]) == 0


def rows(path, **wanted):
    lines = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if wanted.items() <= line.items()]


@pytest.fixture
def only_table_1(no_pdf, monkeypatch):
    """Planning the other tables' cells would take most of the test's time."""
    gather = GridMatcher.gather
    monkeypatch.setattr(
        GridMatcher, "gather", lambda self, x: gather(self, x) if x == "table1" else GridRuns()
    )


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """The paper's cells at two seeds, but for one in each other state; and a user's method."""
    results, out = (tmp_path_factory.mktemp(name) for name in ("results", "reports"))
    cells = grid_plan("+grid=all", "profile=paper", "seeds=[0,1]").cells
    odd = {name: [x for x in cells if x.method.name == name] for name in ("cad", "tdsm", "sbdc")}
    for cell in cells:
        if cell not in (*odd["cad"][:1], *odd["tdsm"], *odd["sbdc"]):
            lead = cell.method.name == "delta"
            store(results, cell, 9 - 5 * lead + cell.seed / 4, accuracy=70 + 20 * lead + cell.seed)
    for cell in (odd["cad"][0], odd["tdsm"][0], odd["tdsm"][2]):
        RunFolder(results, cell).record_failure("broken")
    for cell in grid_plan("+grid=table5", "profile=paper", "seeds=[0,1]").cells:
        timed(results, cell, 15.0 + cell.seed)
    own = cell_of("profile=paper dataset=cifar10 method=edm annotation=clean")
    store(
        results,
        replace(
            own,
            method=replace(own.method, name="own", display=own.method.display | {"label": HOSTILE}),
        ),
        1.0,
    )
    store(results, cell_of("profile=paper dataset=cifar10 annotation=sym40 annotation.rate=0.2"), 1)
    running = RunFolder(results, odd["sbdc"][0])
    with file_lock(running.lock, ""):
        write(results, out)
    return out


@pytest.mark.parametrize("suffix", ["tex", "md"])
@pytest.mark.parametrize("name", ["table1", "table2", "table3", "table4", "table5"])
def test_against_golden_files(paper, name, suffix):
    written, golden = paper / f"{name}.{suffix}", f"{name}.{suffix}"
    assert_golden(golden, written.read_text(encoding="utf-8"))


def test_each_of_the_papers_numbers_is_quoted_once(paper):
    source = rows(TESTS.parent / "benchmark/reporting/paper_tables.csv")
    keys = ("dataset", "annotation", "method", "metric")
    wanted = [(x["table"], *map(x.get, keys), x["value"], x["std"]) for x in source]
    shown = [
        (str(number), *map(x.get, keys), x["quoted"], x["quoted_std"])
        for number in range(1, 6)
        for x in rows(paper / f"table{number}.csv")
        if x["quoted"]
    ]
    assert not set(shown) ^ set(wanted)
    assert len(shown) == len(set(shown)) == 301


@pytest.mark.parametrize(
    ("settings", "quoted", "difference"),
    [
        ("profile=paper dataset=cifar10", "2.26", "0.74"),
        ("profile=paper dataset=cifar10 extractor=dinov2", "2.26", ""),
        ("profile=paper dataset=cifar10 steps=10", "2.26", ""),
        ("profile=small dataset=cifar10", "2.26", ""),
        ("profile=quick", "", ""),
        ("profile=quick dataset=cifar10", "2.26", ""),
        ("profile=quick dataset=fashion_mnist", "", ""),
        ("profile=paper dataset=cifar10 method.kappa=9", "", ""),
        ("profile=paper dataset=cifar10 annotation.rate=0.2", "", ""),
    ],
)
def test_a_difference_needs_the_papers_experiment(
    tmp_path, only_table_1, settings, quoted, difference
):
    store(tmp_path / "results", cell_of(settings), 3.0)
    write(tmp_path / "results", tmp_path)
    (line,) = rows(tmp_path / "table1.csv", metric="fid", n="1")
    assert (line["quoted"], line["difference"][:4]) == (quoted, difference)
    assert ("*difference*" in (tmp_path / "table1.md").read_text("utf-8")) == bool(difference)


@pytest.mark.parametrize("settings", ["", "steps=5 evaluation.k=2", "dataset=fashion_mnist"])
def test_the_printed_command_plans_the_cells_that_are_marked(
    tmp_path, only_table_1, capsys, settings
):
    results = tmp_path / "Fotos (1)"
    for seed in (1, 4):
        store(results, cell_of(f"seed={seed} {settings}"), 1.0)
    write(results, tmp_path)
    printed = capsys.readouterr().out
    total = 2 * len(grid_plan("+grid=table1").cells)
    assert f"Table 1: Generation from weak labels. Cells: 2 done, {total - 2} missing." in printed
    (command,) = re.findall(r"python -m benchmark.sweep (\+grid=table1 .*)", printed)
    plan = grid_plan(*shlex.split(command))
    assert plan.site.results_dir == results
    for cell in plan.cells:
        store(results, cell, 1.0)
    write(results, tmp_path)
    assert f"from weak labels. Cells: {total} done.\nT" in capsys.readouterr().out


def test_a_seed_that_only_failed_is_shown(tmp_path, only_table_1):
    store(tmp_path / "results", cell_of(""), 1.0)
    RunFolder(tmp_path / "results", cell_of("seed=7")).record_failure("broken")
    write(tmp_path / "results", tmp_path)
    assert rows(tmp_path / "table1.csv", metric="fid", n="1")[0]["states"] == "done failed"


def test_failures_show_where_nothing_like_them_is_done(tmp_path, no_pdf, capsys):
    store(tmp_path / "results", cell_of("profile=paper dataset=fashion_mini"), 1.0)
    for settings in ("profile=small dataset=cifar10", "method=two_stage"):
        RunFolder(tmp_path / "results", cell_of(settings)).record_failure("broken")
    write(tmp_path / "results", tmp_path)
    printed = capsys.readouterr().out
    assert rows(tmp_path / "table1.csv", profile="small", states="failed")
    assert re.findall(r"Failed, and in no table: \w+-random-(\w+)", printed) == ["two_stage"]
    assert "None repeats the paper's experiment" in printed


def test_other_budgets_and_variants_leave_the_papers_tables_as_they_are(tmp_path, no_pdf, capsys):
    for method, steps in [("delta", 2000), ("two_stage", 3300), ("delta_fast", 6000)]:
        typed = f"annotation=random method={method} steps={steps} method.network.width=256"
        store(tmp_path / "results", cell_of(typed), 1.0)
    store(
        tmp_path / "results", cell_of("dataset=cifar10n annotation=real dataset.variant=worst"), 1
    )
    write(tmp_path / "results", tmp_path)
    titles = re.findall(
        r"### Table 1(.*): Fashion-mini(.*), profile", (tmp_path / "table1.md").read_text("utf-8")
    )
    further = [(", further runs", f" (steps={steps})") for steps in (2000, 3300, 6000)]
    assert titles == [("", ""), *further]
    assert not re.search("steps=|variant=", capsys.readouterr().out)
    assert len(rows(tmp_path / "table4.csv", metric="fid")) == 4


def test_delta_stands_beside_the_baselines_at_another_noise_rate(tmp_path, no_pdf):
    for method in ("delta", "tdsm", "elr"):
        cell = cell_of(f"annotation=sym40 annotation.rate=0.2 method={method}")
        store(tmp_path / "results", cell, 1.0)
    write(tmp_path / "results", tmp_path)
    for name, rival in [("table2", "tdsm"), ("table3", "elr")]:
        assert {x["method"] for x in rows(tmp_path / f"{name}.csv", n="1")} == {"delta", rival}


def test_a_damaged_file_is_named_on_the_page_and_nothing_stale_stays(tmp_path, no_pdf, caplog):
    store(tmp_path / "results", cell_of(""), 1.0)
    damaged = store(tmp_path / "results", cell_of("seed=1"), 3.0, display={})
    stale = [tmp_path / name for name in ("figure1a.pdf", "figure5_2.png", "report.pdf")]
    for path in stale:
        path.write_bytes(plots.encoded(Figure(), path.suffix[1:]))
    (mine := tmp_path / "figure2.pdf").touch()
    write(tmp_path / "results", tmp_path)
    assert str(damaged) in caplog.text
    assert f"{damaged.parent.name}/result.json" in (tmp_path / "index.html").read_text("utf-8")
    assert rows(tmp_path / "table1.csv", metric="fid", n="1")[0]["mean"] == "1.0"
    assert [path.exists() for path in (*stale, mine)] == [False, False, False, True]


def test_the_page_needs_nothing_and_its_states_look_different(paper):
    page = (paper / "index.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', page)) == {
        "#",
        "data:",
        "leaderboard.html",
    }
    assert "<script" not in page
    assert "&lt;script&gt;&amp;_100%" in page
    for state in ("missing", "running", "failed"):
        assert f'<td class="{state}">{state}' in page
    assert "make table2 ARGS=&#34;profile=paper seeds=[0,1]&#34;" in page


@needs_latex
def test_the_tables_paste_into_a_paper_and_fit_its_pages(paper, tmp_path):
    assert (paper / "report.pdf").read_bytes().startswith(b"%PDF")
    names = [f"table{number}" for number in range(1, 6)]
    assert_pastes(paper, names, tmp_path, also=["claims"])
    said = compile_latex(paper / "report.tex", tmp_path)
    assert not re.findall(r"Overfull \\vbox.*|Overfull.*\(\d\d+\.", said)


def test_what_the_main_table_leaves_out_is_in_the_full_one(paper):
    main, full = ((paper / f"table1{x}.tex").read_text("utf-8") for x in ("", "_full"))
    for text in ("rate=0.2", "Fashion-MNIST", "difference", "steps of 64", "Eq. 11"):
        assert (text in main, text in full) == (False, True), text


@pytest.mark.parametrize(
    ("stored", "said", "in_table"),
    [
        (["steps=500"], "(steps=500). Profile quick with changed settings, 500 steps.", "1.00"),
        (["method.kappa=9"], "Profile quick with changed settings", "(kappa=9.0)"),
        (["steps=500", ""], "Fashion-mini. Profile quick, ", "2.00"),
        (["", "profile=paper dataset=cifar10"], "Imagenette. Profile paper, ", "2.00"),
    ],
)
def test_the_main_table_has_the_results_that_there_are(
    tmp_path, only_table_1, stored, said, in_table
):
    for fid, settings in enumerate(stored, start=1):
        store(tmp_path / "results", cell_of(settings), float(fid))
    write(tmp_path / "results", tmp_path)
    assert said in caption_of(tmp_path / "table1.tex")
    assert in_table in (tmp_path / "table1_tabular.tex").read_text("utf-8")


@needs_latex
def test_a_script_that_latex_lacks_is_spelt_out_in_the_pdf(tmp_path):
    cell = cell_of("")
    store(
        tmp_path / "results",
        replace(cell, method=replace(cell.method, display=cell.method.display | {"label": "猫"})),
        1.0,
    )
    write(tmp_path / "results", tmp_path)
    assert "(U+732B)" in (tmp_path / "report.tex").read_text(encoding="utf-8")
    assert (tmp_path / "report.pdf").exists()
    assert "猫" in (tmp_path / "index.html").read_text(encoding="utf-8")


@needs_latex
def test_a_latex_without_adjustbox_gets_the_remedy(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        full_report, "PREAMBLE", [r"\documentclass{article}\usepackage{noadjustbox}"]
    )
    assert full_report.write_pdf([], tmp_path) is None
    assert re.search(r"adjustbox.sty' not found.\sInstall it .* texlive-latex-extra", caplog.text)
