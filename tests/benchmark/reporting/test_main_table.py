"""The table that goes into a paper: its size, its caption, its text and its references."""

import re
import subprocess
from dataclasses import replace

import pytest
from helpers import TESTS, grid_plan
from made_up import PROTOCOL, cell_of
from pasting import assert_pastes, caption_of, compile_article, lines_of_text, needs_latex

from benchmark.config.yaml_files import Catalogue
from benchmark.reporting import figures, grid_report
from benchmark.reporting.captions import notes, short_caption, wrapped
from benchmark.reporting.columns import OF_SAMPLES
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.results import Run
from benchmark.reporting.table_files import PAPER_TABLES, citation_keys, write_references


@pytest.fixture(autouse=True)
def _only_files(monkeypatch):
    monkeypatch.setattr(figures, "write_table_pictures", lambda *_: [])
    monkeypatch.setattr(grid_report, "print_table", lambda *_: None)


def runs_of(cells, seeds=3):
    """With every metric, in numbers as wide as real ones."""
    runs = []
    for at, cell in enumerate(cells):
        run = Run(cell.settings(), cell.overrides, cell.display(), protocol=PROTOCOL)
        names = ["accuracy", *(sorted(OF_SAMPLES) if run.declared.section != "table3" else ())]
        for seed in range(seeds):
            metrics = {x: 60 + (7 * at + 13 * i) % 50 + seed / 3 for i, x in enumerate(names)}
            runs.append(replace(run, settings=run.settings | {"seed": seed}, metrics=metrics))
    return runs


def sweep(folder, grid, *settings):
    plan = grid_plan(f"+grid={grid}", *settings)
    grid_report.write_report(runs_of(plan.cells), folder, grid, plan.grid.title, plan.grid.metrics)
    return (folder / f"{grid}_tabular.tex").read_text(encoding="utf-8")


def means_in(text):
    ours = "".join(line for line in text.splitlines() if "{quoted}" not in line)
    return len(re.findall(r"\d\d\.33", ours))


def shown_as(run, part, **display):
    return replace(run, display=run.display | {part: run.display[part] | display})


@needs_latex
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_the_example_report_pastes(tmp_path, columns):
    example = TESTS.parent / "reports/example"
    names = sorted(x.name.removesuffix("_tabular.tex") for x in example.glob("*_tabular.tex"))
    assert set(PAPER_TABLES) <= set(names)
    assert_pastes(example, names, tmp_path, also=["claims"], columns=columns)


@needs_latex
def test_table_1_has_the_papers_columns_side_by_side_with_spreads_and_quotes(tmp_path):
    text = sweep(tmp_path, "table1", "profile=paper", "methods=[vanilla,delta,edm]")
    assert_pastes(tmp_path, ["table1"], tmp_path)
    assert [text.count(x) for x in ("Metric", "CW-FID", "{quoted}")] == [1, 2, 14]
    assert r"$\pm$0.33" in text
    assert caption_of(tmp_path / "table1.tex") == (
        "Generation from weak labels: CIFAR-10, Imagenette. Profile paper, 200,000 steps. Scored "
        r"in Inception features. Quoted: the DELTA paper's. Mean $\pm$ SD of 3 seeds. Best in bold."
    )


@needs_latex
@pytest.mark.parametrize(("profile", "values"), [("paper", 2 * 19), ("quick", 25)])
def test_table_1_keeps_every_mean_spread_and_quote(tmp_path, profile, values):
    cells = grid_plan("+grid=table1", f"profile={profile}").cells
    grid_report.write_report(runs_of(cells), tmp_path, "table1", "Table 1")
    assert_pastes(tmp_path, ["table1"], tmp_path)
    for suffix in ("", "_tabular"):
        text = (tmp_path / f"table1{suffix}.tex").read_text(encoding="utf-8")
        assert means_in(text) == text.count(r"$\pm$0.33") == values * 9  # Eight are of samples.
        assert len(re.findall(r"textit\{\d", text)) == (182 if profile == "paper" else 0)
    assert ("Quoted" in caption_of(tmp_path / "table1.tex")) == (profile == "paper")


@needs_latex
def test_other_grids_fit_and_lose_no_row(tmp_path):
    grids = {"noisy": ["profile=paper"], "controls": [], "all": ["datasets=fashion_mini"]}
    texts = {grid: sweep(tmp_path, grid, *grids[grid]) for grid in grids}
    assert_pastes(tmp_path, grids, tmp_path)
    for grid, text in texts.items():
        main, full = ((tmp_path / f"{grid}{x}.tex").read_text("utf-8") for x in ("", "_full"))
        assert means_in(text) == means_in(main) == means_in(full) > 0
    assert "Continued" in main


def test_a_count_is_shown_only_where_it_differs(tmp_path):
    runs = runs_of(grid_plan("+grid=controls", "annotations=sym40").cells)
    runs[0] = replace(runs[0], state="failed", metrics={})
    grid_report.write_report(runs, tmp_path, "controls", "Controls")
    text = (tmp_path / "controls.tex").read_text(encoding="utf-8")
    assert re.findall(r"n=[^}&]*\)?", text) == ["n=2 (1 failed)"]
    assert "of n seeds (3 unless shown)" in text


@needs_latex
def test_the_longest_caption_keeps_what_a_reader_needs(tmp_path, capsys):
    shared = "dataset=cifar10 annotation=sym40 steps=5"
    runs = runs_of([cell_of(f"{shared} method={x}") for x in ("delta", "tdsm")])
    changes = {f"dataset.δ{n}": "/a/long/path" * 5 for n in range(30)}
    runs = [replace(x, overrides=changes) for x in runs[1:]]
    runs = [shown_as(x, "dataset", label="猫と犬 " * 20) for x in runs]
    runs[2:] = [shown_as(x, "method", label="δ-猫", pretrained=["a model"]) for x in runs[2:]]
    runs[0] = replace(runs[0], protocol=PROTOCOL | {"judge_sha256": "b"})
    grid_report.write_report(runs, tmp_path, "table2", "Table 2")
    assert not re.findall("Overfull.*", compile_article(r"\input{table2}", tmp_path))
    caption = caption_of(tmp_path / "table2.tex")
    assert lines_of_text(caption) <= 3
    needed = "Profile quick with changed settings, 5 steps", "judge features, not Inception's"
    needed += "WARNING", "seeds", "Given side information", "Pretrained"
    for part in (*needed, "paper's, not comparable", "{*}Given", r"dagger$Pretr"):
        assert part in caption
    printed = capsys.readouterr().out.split("\n\n")[0].splitlines()[2:]
    assert len(printed) <= 3
    assert max(map(len, printed)) <= 80
    assert [part for part in needed if part not in " ".join(printed)] == []


@needs_latex
def test_no_character_stops_pdflatex_or_goes_missing(tmp_path):
    characters = [*map(chr, [*range(0x500), *range(0x2000, 0x2270)]), "猫", "🐈"]
    compile_article("\n\n".join(map(latex_text, characters)), tmp_path)
    assert "Missing character" not in (tmp_path / "pasted.log").read_text(errors="replace")
    assert latex_text("δ=é--猫") == r"$\delta$=é-{}-(U+732B)"


def test_each_published_method_has_a_reference():
    uncited = {name for name in Catalogue().names("method") if not citation_keys(name)}
    controls = {"ce", "uniform_ce", "labelled_only"}
    ours = {"delta_fast", "two_stage", "probe", "guided", "guided_naive"}
    ours |= {"linear_probe", "delta_fast_probe", "two_stage_probe"}
    ours |= {"renderer_unet", "renderer_dit", "renderer_pixels"}
    assert uncited == controls | ours


@needs_latex
def test_bibtex_reads_the_references_that_a_table_offers(tmp_path):
    text = sweep(tmp_path, "table2", "methods=[delta,cad,two_stage]")
    offered = re.findall(r"^%   (.*)", text, re.MULTILINE)
    assert offered == [r"DELTA \cite{wu_delta,dmis2025}", r"CAD \cite{dufour2024cad}"]
    body = " ".join(offered) + r"\nocite{*}\bibliographystyle{plain}\bibliography{references}"
    compile_article(body, tmp_path)
    ended = subprocess.run(["bibtex", "pasted"], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, "Warning" in ended.stdout) == (0, False), ended.stdout
    compile_article(body, tmp_path)
    assert "arXiv:2510.03016" in (tmp_path / "pasted.bbl").read_text()


def test_a_users_own_bibliography_is_not_overwritten(tmp_path, caplog):
    path = tmp_path / "references.bib"
    write_references(tmp_path)
    ours = path.read_text()
    path.write_text(ours[:200])
    write_references(tmp_path)
    assert path.read_text() == ours
    path.write_text("@misc{mine}")
    write_references(tmp_path)
    assert (path.read_text(), "left as it is" in caplog.text) == ("@misc{mine}", True)


def test_long_names_crowd_no_mark_out_of_a_short_caption():
    runs = runs_of(
        [cell_of(f"dataset=cifar10 annotation=sym40 method={x}") for x in ("delta", "tdsm")]
    )
    evaluation = runs[0].settings["evaluation"] | {"extractor": {"name": "e" * 99}}
    runs = [
        replace(x, settings=x.settings | {"profile": "p" * 99, "evaluation": evaluation})
        for x in runs
    ]
    runs[0] = shown_as(replace(runs[0], overrides={"steps": 1}), "method", pretrained=["a model"])
    lines = wrapped(short_caption(notes(runs, ["fid"], paper=2), ["A title. " * 30]))
    assert len(lines) == 3
    for part in ("Profile ppp", "2,000 steps", "in eee", "*Given", "†Pretrained", "not comparable"):
        assert part in " ".join(lines)
