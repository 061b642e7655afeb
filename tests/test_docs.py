"""The docs' examples run as they stand, and their tables are what the stored results give."""

import json
import os
import re
import runpy
import shutil

from helpers import TESTS, grid_plan, read_json, run

from benchmark import report
from benchmark.reporting.results import read_runs, result_files
from benchmark.runs.folder import RunFolder

ROOT = TESTS.parent
REFERENCE, EXAMPLE = ROOT / "results" / "reference", ROOT / "reports" / "example"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_library_example():
    (code,) = blocks("library.md", "python")
    names = {}
    exec(code, names)
    assert len(code.splitlines()) <= 20
    assert names["accuracy"] > 0.95
    assert names["samples"].sum(3).argmax(2).flatten().tolist() == [0, 2, 4, 6]


def test_the_pandas_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(blocks("results.md", "python")[0], names)
    (accuracy,) = names["means"].loc[("random", "delta", ""), "accuracy"]
    assert f"{accuracy:.2f} ±" in (EXAMPLE / "table1.md").read_text(encoding="utf-8")


def test_the_own_grid_example(tmp_path):
    files = ["lab/grid/mine.yaml", "lab/site/lab.yaml"]
    for name, text in zip(files, blocks("extending.md", "yaml")[:2], strict=True):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    command = blocks("extending.md", "sh")[0]
    argv = command.removeprefix("python -m benchmark.").split()
    cells = json.loads(run(*argv, "format=json", cwd=tmp_path).stdout)
    assert [cell["folder"].split("/")[0] for cell in cells] == ["lab_results"] * 4


def test_the_cluster_example(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "lab/site").mkdir(parents=True)
    (tmp_path / "lab/site/lab.yaml").write_text(blocks("slurm.md", "yaml")[0])
    argv = blocks("slurm.md", "sh")[1].removeprefix("python -m benchmark.").split()
    ended = run(*argv, "profile=paper", cwd=tmp_path)
    assert "Profile paper on SLURM" in ended.stderr
    assert "Estimate for the 26 cells" in ended.stdout


def test_the_example_report_is_the_reference_results(tmp_path):
    def content(path):  # a picture's bytes depend on matplotlib's version
        return re.sub(rb"base64,[\w+/=]+", b"", path.read_bytes())

    assert report.main([f"results_dir={REFERENCE}", f"reports_dir={tmp_path}"]) == 0
    names = [x.name for x in tmp_path.iterdir() if x.suffix in (".md", ".tex", ".csv", ".html")]
    names.remove("report.tex")
    kept = {path.name: content(path) for path in EXAMPLE.iterdir()}
    for name in names if os.environ.get("DELTA_BENCH_REWRITE_GOLDEN") else ():
        shutil.copy(tmp_path / name, EXAMPLE)
    assert sorted(names) == sorted(kept)
    assert [name for name in names if content(tmp_path / name) != kept[name]] == []


def test_the_readmes_demo_table_is_the_reference_results():
    cells = grid_plan("+grid=demo", f"results_dir={REFERENCE}").cells
    for cell in cells:
        metrics = read_json(RunFolder(REFERENCE, cell).result())["metrics"]
        line = "{} | {cw_fid:.2f} | {consistency:.2f} | {accuracy:.2f} |"
        assert line.format(cell.method.label, **metrics) in page("../README.md")


def test_the_figures_on_photographs_are_the_reference_results():
    def metrics(method, *settings):
        (cell,) = grid_plan("+grid=photos", f"methods={method}", *settings).cells
        return read_json(RunFolder(REFERENCE / "photos", cell).result())["metrics"]

    methods = ("guided", "guided_naive")
    line = "{labels_before:.0f}% → {labels_after:.0f}% | {consistency:.0f} | {cw_fid:.0f} |"
    for method in methods:
        assert line.format(**metrics(method)) in page("../README.md")
    for weight, samples in [(2, 10), (4, 10), (8, 10), (4, 20)]:
        settings = f"method.guidance={weight}", f"evaluation.samples_per_class={samples}"
        both = ["{consistency:.1f} | {cw_fid:.0f}".format(**metrics(x, *settings)) for x in methods]
        assert f"| {weight} | {10 * samples} | {' | '.join(both)} |" in page("photographs.md")


def test_the_table_at_equal_time_is_the_reference_results():
    table = runpy.run_path(str(ROOT / "scripts/compare_at_equal_time.py"))["table"]
    assert table([REFERENCE, REFERENCE / "fast"]) in page("fast.md")


def test_every_link_leads_somewhere():
    for source in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page(source)):
            target = source.parent / file if file else source
            assert target.exists(), (source.name, file)
            headings = re.findall(r"^#+ (.*)", page(target), re.MULTILINE) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
            assert anchor in anchors, (source.name, file, anchor)


def test_the_colour_trials_are_the_reference_results():
    runs = read_runs(result_files(ROOT / "results" / "reference" / "colour"))
    lines = set()
    for trial in runs:
        s, method = trial.settings, trial.settings["method"]
        columns = [
            *(method["network"]["width"], f"{s['steps']} x {s['batch_size']}"),
            *(s["evaluation"]["noise_levels"], int(method["kappa"]), method.get("cls_weight", "-")),
            "{cw_fid:.0f} / {consistency:.1f} / {accuracy:.1f}".format(**trial.metrics),
        ]
        lines.add(" | ".join(map(str, columns)))
    assert set(re.findall(r"\| (\d+ \| \d+ x .*) \|", page("tuning.md"))) == lines != set()
