"""The docs' examples run as they stand, and their tables are what the stored results give."""

import json
import re

from helpers import TESTS, run

from benchmark.reporting import formats
from benchmark.reporting.results import read_runs, result_files
from benchmark.reporting.table import build_tables

ROOT = TESTS.parent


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
    assert f"{accuracy:.2f} ±" in page("measurements.md")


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


def test_the_measured_table_is_the_reference_results():
    runs = read_runs(result_files(ROOT / "results" / "reference"))
    assert runs
    assert formats.markdown(build_tables(runs, "Table 1")) in page("measurements.md")


def test_the_seed_by_seed_table_is_the_reference_results():
    (table,) = build_tables(read_runs(result_files(ROOT / "results" / "reference")), "Table 1")
    lines = set()
    for group in table.groups:
        for row in group.rows:
            names = ("cw_fid", "consistency", "accuracy")
            values = [", ".join(f"{run.metrics[name]:.1f}" for run in row.runs) for name in names]
            lines.add(f"| {' | '.join([group.label, row.label, *values])} |")
    shown = re.findall(r"^\|.*\d, \d.*$", page("measurements.md"), re.MULTILINE)
    assert shown
    assert set(shown) <= lines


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
