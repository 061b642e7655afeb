import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import PROTOCOL, assert_golden, cell_of, store

from benchmark.errors import UserError
from benchmark.reporting import formats, grid_report, latex, load_results, plots
from benchmark.reporting.latex_escapes import latex_text
from benchmark.reporting.layout import METRICS_DOWN, joint_caption, lay_out
from benchmark.reporting.results import Run, read_runs, result_files
from benchmark.reporting.table import build_tables
from benchmark.runs.folder import RunFolder
from benchmark.support.files import csv_text
from benchmark.support.terminal import print_table


def tables_in(results_dir):
    return build_tables(read_runs(result_files(results_dir)), "Table 1")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Three seeds, one seed, a tie, a failed cell and one never started."""
    folder = tmp_path_factory.mktemp("example")
    for seed, fid in enumerate([2.0, 2.1, 2.5]):
        store(folder, cell_of(f"seed={seed}"), fid, accuracy=80 + seed)
    store(folder, cell_of("method=vanilla"), 12345.678, accuracy=81.001)
    store(folder, cell_of("annotation=sym40 annotation.rate=0.2 method.kappa=9"), 3.0)
    failed, missing = (RunFolder(folder, cell_of(f"annotation={a}")) for a in ("labels1", "clean"))
    failed.record_failure("broken")
    runs = [*read_runs(result_files(folder)), Run.of_folder(failed), Run.of_folder(missing)]
    return build_tables(runs, "Table 1")


def full_latex(tables):
    return latex.full_floats(lay_out(tables, METRICS_DOWN))


@pytest.mark.parametrize(("suffix", "render"), [("md", formats.markdown), ("tex", full_latex)])
def test_against_golden_files(example, suffix, render):
    assert_golden(f"table.{suffix}", render(example))


def test_the_csv_has_the_mean_the_sample_deviation_and_n(example):
    lines = csv.DictReader(io.StringIO(formats.as_csv(example)))
    fid = {(x["annotation"], x["method"]): x for x in lines if x["metric"] == "fid"}
    delta, vanilla, failed = (
        fid["random", "delta"],
        fid["random", "vanilla"],
        fid["labels1", "delta"],
    )
    assert [float(delta[key]) for key in ("mean", "std", "n")] == pytest.approx([2.2, 0.07**0.5, 3])
    assert (vanilla["mean"], vanilla["std"], vanilla["n"]) == ("12345.678", "", "1")
    assert (failed["mean"], failed["n"], failed["unfinished"]) == ("", "0", "1")
    assert fid["sym40", "delta"]["overrides"] == "annotation.rate=0.2, method.kappa=9.0"


def test_a_narrow_terminal_cuts_no_digit(example, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    print_table(formats.terminal(example[0]))
    assert re.search(r"Vanilla +12345.68 +81.00 1", capsys.readouterr().out)


def test_runs_with_other_settings_are_never_averaged(tmp_path):
    cell = cell_of("")
    store(tmp_path, cell, 1.0)
    store(tmp_path, replace(cell, seed=1, method=replace(cell.method, version=99)), 2.0)
    store(tmp_path, cell_of("seed=2 steps=5"), 3.0)
    store(tmp_path, cell_of("evaluation.k=5"), 4.0)
    tables = tables_in(tmp_path)
    rows = [row for table in tables for row in table.rows]
    assert sorted(row.entries["fid"].mean for row in rows) == [1, 2, 3, 4]
    assert len({table.title for table in tables}) == 3
    assert [row.label for row in rows[:2]] == [
        f"DELTA [version={number}]" for number in (cell.method.version, 99)
    ]
    assert tables[0].subject == "Fashion-mini, profile quick, judge features"


def test_an_older_version_is_marked_though_it_ran_on_other_labels(tmp_path):
    older, now = cell_of("annotation=labels1"), cell_of("")
    defaults = {f"a_setting_that_was_removed_{n}": n for n in range(9)}
    store(tmp_path, now, 1.0)
    store(tmp_path, replace(older, method=replace(older.method, version=1, arguments=defaults)), 2)
    labels = [row.label for row in tables_in(tmp_path)[0].rows]
    assert labels == [f"DELTA [version={now.method.version}]", "DELTA [version=1]"]


def test_a_run_that_another_version_finished_has_a_row_that_says_so(tmp_path):
    store(tmp_path, cell_of(""), 1.0)
    cell = cell_of("seed=1")
    store(tmp_path, replace(cell, overrides={"method.finished_by_version": 9}), 2.0)
    of_folders = [Run.of_folder(RunFolder(tmp_path, x)) for x in (cell_of(""), cell)]
    for (table,) in (tables_in(tmp_path), build_tables(of_folders, "")):
        means = {row.label: row.entries["fid"].mean for row in table.rows}
        assert means == {"DELTA": 1, "DELTA (finished_by_version=9)": 2}


def test_a_lone_run_has_a_short_caption_and_its_notes_beside_its_result(tmp_path, capsys, caplog):
    protocol = PROTOCOL | {"not_computed": ["Not computed: IS."]}
    path = store(tmp_path, cell_of(""), 1.0, protocol=protocol, label_review={"collapsed": ["a"]})
    grid_report.show_results([path], "Run")
    *_, caption, notes = re.split(r"\n(?=Profile|Notes)", capsys.readouterr().out)
    assert caption.splitlines() == [
        "Profile quick, 1,200 steps. Scored in judge features, not Inception's. One seed.",
        "WARNING: a model almost never chooses some classes.",
    ]
    assert notes == f"Notes:  {path.with_name('result.md')}, with 1 warning\n"
    assert "almost never chooses a." in path.with_name("result.md").read_text("utf-8")
    assert caplog.messages == ["Not computed: IS."]


def test_a_sweep_shows_a_finished_cell_under_its_present_label(tmp_path):
    cell = cell_of("")
    store(tmp_path, cell, 1.0)
    renamed = replace(
        cell, method=replace(cell.method, display=cell.method.display | {"label": "Ours"})
    )
    (table,) = build_tables([Run.of_folder(RunFolder(tmp_path, renamed))], "Table 1")
    assert [(row.label, row.count) for row in table.rows] == [("Ours", "1")]


def test_copies_count_once_and_damaged_files_are_named(tmp_path, caplog):
    good = store(tmp_path, cell_of(""), 1.0).read_text()
    texts = {
        "copy": good,
        "cut": good[:99],
        "list": "[]",
        "edited": good.replace('"k": 3', '"k": 4'),
    }
    texts["nan"] = good.replace('"fid": 1.0', '"fid": NaN')
    for name, text in texts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.json").write_text(text)
    frame = load_results(tmp_path)
    assert frame[["method", "seed", "metric", "value"]].to_numpy().tolist() == [
        ["delta", 0, "fid", 1.0],
        ["delta", 0, "accuracy", 50.0],
    ]
    assert sorted(re.findall(r"(\w+)/result.json is damaged", caplog.text)) == [
        *("cut", "edited", "list", "nan")
    ]


def test_a_newer_schema_is_refused_not_overwritten(tmp_path):
    path = store(tmp_path, cell_of(""), 1.0)
    path.write_text(json.dumps({"schema": 2}))
    with pytest.raises(UserError, match="newer"):
        RunFolder(tmp_path, cell_of("")).state()


@pytest.mark.parametrize(
    ("settings", "changes", "note"),
    [
        ("seed=1", {"protocol": PROTOCOL | {"extractor_sha256": "b"}}, "different copies"),
        ("seed=1", {"protocol": PROTOCOL | {"judge_sha256": "b"}}, "different copies"),
        ("seed=1", {"runtime": {"precision": "bfloat16"}}, "in bfloat16 and some in float32"),
        ("annotation=sym40", {}, "On noisy labels"),
    ],
)
def test_the_caption_warns_where_it_applies(tmp_path, settings, changes, note):
    store(tmp_path, cell_of(""), 1.0, runtime={"precision": "float32"})
    assert note not in joint_caption(tables_in(tmp_path)[:1])
    store(tmp_path, cell_of(settings), 1.0, **changes)
    assert note in joint_caption(tables_in(tmp_path)[:1])


@given(st.text("ab\\{}$&#%_^~|<>*[]`=+@\n", max_size=12))
def test_users_text_stays_text(text):
    bare = re.sub(r"\\[&%$#_{}]|\\text[a-z]+\{\}|\{[][*]\}", "", latex_text(text))
    assert not set(bare) & set("\\{}$&#%_^~\n")
    markdown = formats.markdown_text(text)
    assert not set(re.sub(r"\\.", "", markdown)) & set("\\|<*[`_$\n")
    assert re.sub(r"\\(.)", r"\1", markdown) == " ".join(text.split())
    assert not csv_text(text).startswith(("=", "+", "@"))


def test_a_caption_names_the_runs_that_lost_a_class_or_copy_their_training_images(tmp_path):
    def caption(seed, copies_percent, **review):
        protocol = PROTOCOL | {
            "memorisation": {"copies_percent": copies_percent, "median_ratio": 0.9}
        }
        path = store(tmp_path, cell_of(f"seed={seed}"), 1.0, protocol=protocol, label_review=review)
        return joint_caption(build_tables(read_runs([path]), ""))

    assert "WARNING" not in caption(0, 0.5)
    assert "has a median of at least 0.90" in caption(0, 0.5)
    assert "12% of the samples of DELTA (Random) copy a training image" in caption(1, 12)
    assert "(Random, seed 2) almost never chooses a, b." in caption(2, 0, collapsed=["a", "b"])
    together = joint_caption(build_tables(read_runs(tmp_path.glob("*/result.json")), ""))
    assert together.count("copy a training image") == together.count("0 to 12% of the") == 1


def test_real_images_are_a_row_that_is_never_ranked(tmp_path):
    real = {"real_images": {"samples": 2000, "fid": 0.5, "density": 99.0}, "judge_accuracy": 88.0}
    for method, score in (("delta", 1.0), ("vanilla", 2.0)):
        metrics = {"fid": score, "consistency": 80 - score}
        store(
            tmp_path, cell_of(f"method={method}"), score, metrics=metrics, protocol=PROTOCOL | real
        )
    text = formats.markdown(tables_in(tmp_path))
    assert "| Control | Real images | 0.50 | 88.00 | - |" in text
    assert "| DELTA | **1.00** | **79.00** | 1 |" in text
    assert "The control has 2,000 real images." in text
    assert "Real test images are scored as if they were samples" in text


def test_a_long_title_takes_no_room_from_the_panels():
    def height_inches(title):
        figure, (axes,) = plots.panels(title, (4, 3))
        figure.draw_without_rendering()
        return axes.get_position().height * figure.get_figheight()

    assert height_inches("evaluation.k=3, " * 24) == pytest.approx(height_inches("Run"), abs=0.2)
