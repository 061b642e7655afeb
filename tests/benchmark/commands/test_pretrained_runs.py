"""relabel, guided and two_stage as a user runs them, on tiny local models."""

import csv
import re
import shutil
from types import SimpleNamespace

import forked
import pytest
import torch
from helpers import CONFIGS, FEW, LIGHT_EVALUATION, NARROW, cell_and_site, grid_plan, read_json
from photos import HEADER, make, page_data, save, text_of
from tiny_models import save_encoder, save_generator

from benchmark import classify, relabel, report, sample, sweep, train
from benchmark.config.arguments import parse_arguments
from benchmark.config.declarations import Declarations
from benchmark.config.plan import plan_runs
from benchmark.config.yaml_files import Catalogue
from benchmark.diagnostics.method_checks import CHECKS, Trial, small_cells
from benchmark.errors import UserError
from benchmark.launch.dispatch import without_missing_inception
from benchmark.launch.preflight import announce_cpu_time
from benchmark.launch.run_cell import run_cell
from benchmark.reporting.captions import notes
from benchmark.reporting.results import Run
from benchmark.runs.folder import RunFolder
from benchmark.training.stored_run import open_run

NAMES = ["<script>x</script>", "=1+1", "café", "dog"]
FILES = ["dataset.images=photos", "dataset.labels=labels.csv"]
OWN = ["dataset=folder", "annotation=given", *FILES]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return SimpleNamespace(
        encoder=save_encoder(folder / "encoder"),
        judge=save_encoder(folder / "judge", seed=1),
        blind=save_encoder(folder / "blind", blind=True),
        generator=save_generator(folder / "generator"),
    )


def probe(folder, key="method"):
    return [
        f"{key}.encoder={folder}",
        f"{key}.side=8",
        f"{key}.rounds=2",
        f"{key}.folds=2",
        "threads=1",
    ]


def noisy_folder(folder, header=HEADER):
    """Of its 160 training labels, the first 12 are wrong and the next is blank."""
    rows = make(folder, per_class=40, names=NAMES)
    for number in range(12):
        rows[number][1] = rows[number + 1][3]
    rows[12][1] = ""
    save(folder, text_of(rows[:160] if len(header) == 2 else rows, header))


def only(folder, name):
    (path,) = folder.glob(f"results/*/{name}")
    return path


def lines_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def as_a_cell(folder, *settings):
    """Run the probe's cell, which must find just what `relabel` found, and return its folder."""
    summary = only(folder, "summary.json")
    result = run_cell(*cell_and_site(*OWN, "method=probe", "profile=pretrained", *settings))
    for name in ("labels.csv", "labels.html", "mistakes.png"):
        assert result.with_name(name).read_bytes() == summary.with_name(name).read_bytes()
    recorded = read_json(result)
    assert read_json(summary) == recorded["label_review"] | {
        "settings": recorded["settings"],
        "images_dir": str(folder / "photos"),
    }
    return result.parent


def test_relabel_weighs_each_annotator(tmp_path, models, cache, capsys):
    rows, votes = make(tmp_path, per_class=40, names=NAMES)[:160], []
    for n, (file, true, *_) in enumerate(rows):
        other = NAMES[(NAMES.index(true) + 1 + n // 4 % 3) % 4]
        votes += [[file, true, "<b>Ada"], [file, other if n % 5 < 2 else true, "Bo"]]
        votes += [[file, other if n % 5 == 0 else true, "Cy"]] * (n < 100)
    save(tmp_path, text_of(votes, ["file", "label", "annotator"]))
    assert relabel.main([*FILES, *probe(models.encoder), cache]) == 0
    inferred = {
        x["file"]: x["inferred"].lstrip("'") for x in lines_of(only(tmp_path, "labels.csv"))
    }
    assert inferred == {file: true for file, true, *_ in rows}
    assert [tuple(x.values()) for x in read_json(only(tmp_path, "summary.json"))["annotators"]] == [
        ("Bo", 160, pytest.approx(60, abs=1)),
        ("Cy", 100, pytest.approx(80, abs=1)),
        ("<b>Ada", 160, pytest.approx(100, abs=1)),
    ]
    assert "% of 160 by Bo" in capsys.readouterr().out
    page = only(tmp_path, "labels.html").read_text(encoding="utf-8")
    assert (page.count('<table class="flips"'), "&lt;b&gt;Ada" in page) == (4, True)
    run = as_a_cell(tmp_path, *probe(models.encoder), cache)
    assert any(
        "annotators' majority" in x.text for x in notes([Run.of_file(run / "result.json")], [])
    )
    assert classify.main([f"run={run}", "images=photos", cache]) == 0


def test_relabel_finds_the_wrong_labels_with_no_true_ones(tmp_path, models, cache, capsys):
    noisy_folder(tmp_path, HEADER[:2])
    settings = [*probe(models.encoder), cache]
    assert relabel.main([*FILES, *settings]) == 0
    out, lines = capsys.readouterr().out, lines_of(only(tmp_path, "labels.csv"))
    assert {x["file"] for x in lines[:12]} == {f"train/train{n:03d}.png" for n in range(12)}
    assert "12 of 160 labels seem wrong" in out
    assert float(re.search(r"estimated ([\d.]+)%", out)[1]) == pytest.approx(1200 / 159, abs=0.5)
    assert "3 labelled dog, inferred café" in out
    page = (tmp_path / re.search(r"Page: +(.*)", out)[1]).read_text(encoding="utf-8")
    data = page_data(page)
    assert (len(data["rows"]), set(map(str, data["rows"])) <= set(data["pictures"])) == (13, True)
    assert NAMES[0] not in page
    run = as_a_cell(tmp_path, *settings)
    assert relabel.main([*FILES, *settings]) == 0
    assert f"Labels: {run / 'labels.csv'}" in capsys.readouterr().out

    shutil.move("photos", "moved")
    assert classify.main([f"run={run}", "images=moved/test", "threads=1", cache]) == 0
    predicted = [x["predicted"].lstrip("'") for x in lines_of(run / "predictions.csv")]
    assert predicted == NAMES * 2


def test_relabel_keeps_edits_and_encodes_nothing_twice(tmp_path, models, cache, caplog, capsys):
    noisy_folder(tmp_path)
    argv = [*FILES, *probe(models.encoder), cache]
    assert relabel.main(argv) == 0
    table, said = only(tmp_path, "labels.csv"), capsys.readouterr().out
    assert "12 of 168 labels seem wrong" in said
    whole = {path.name: path.read_bytes() for path in table.parent.iterdir()}
    assert set(whole) == {"labels.csv", "labels.html", "mistakes.png", "summary.json"}

    caplog.set_level("INFO", "benchmark")
    caplog.clear()
    table.write_text("edited")
    for lost in (None, "labels.html", "summary.json"):
        if lost:
            table.with_name(lost).unlink()
        assert relabel.main(argv) == 0
        assert capsys.readouterr().out == said
        found = {path.name: path.read_bytes() for path in table.parent.iterdir()}
        assert found == whole | {"labels.csv": b"edited"}

    for count, change in enumerate([("dog", "Dog"), ("000.png,=1+1", "000.png,Dog")], start=2):
        save(tmp_path, (tmp_path / "labels.csv").read_text(encoding="utf-8").replace(*change))
        assert relabel.main(argv) == 0
        assert len(list(tmp_path.glob("results/*/labels.csv"))) == count
    assert table.read_text() == "edited"
    assert "Encoding" not in caplog.text


def test_relabel_takes_built_in_data_and_other_methods(tmp_path, models, cache):
    bars = [*CONFIGS, "dataset=bars", "annotation=sym40", "resolution=8", cache]
    assert relabel.main([*bars, *probe(models.encoder)]) == 0
    files = {x["file"] for x in lines_of(only(tmp_path, "labels.csv"))}
    assert files == {f"train/{n}" for n in range(160)}
    other = [*bars, "profile=quick", "steps=2", "results_dir=other"]
    assert relabel.main([*other, "method=naive", NARROW, *LIGHT_EVALUATION, "review_images=8"]) == 0
    assert len(lines_of(next(tmp_path.glob("other/*-naive-*/labels.csv")))) == 8
    with pytest.raises(UserError, match="infers no labels"):
        relabel.main([*other, "method=ce"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [("method.folds=1", "folds must be between"), ("method.folds=40", "40 folds need as many")],
)
def test_relabel_refuses_before_it_encodes(tmp_path, models, setting, message):
    save(tmp_path, text_of(make(tmp_path)))
    with pytest.raises(UserError, match=message):
        relabel.main([*FILES, *probe(models.encoder), setting, "cache_dir=cache"])
    assert not {"results", "features"} & {path.name for path in tmp_path.rglob("*")}


def test_class_folders_need_no_least_size(tmp_path, models, cache):
    make(tmp_path, per_class=20, sub_folders=True)
    for path in sorted((tmp_path / "photos/train/dog").iterdir())[1:]:
        path.unlink()
    trusted = ["dataset.images=photos", "dataset.single_labels=trusted", cache]
    with pytest.raises(UserError, match="density and coverage need"):
        cell_and_site("dataset=folder", "annotation=given", "method=delta", *trusted)
    assert relabel.main([*trusted, *probe(models.encoder)]) == 0
    assert len(lines_of(only(tmp_path, "labels.csv"))) == 69
    assert all(x["given"] == x["inferred"] for x in lines_of(only(tmp_path, "labels.csv")))


def test_a_useless_encoder_changes_nothing_and_says_so(tmp_path, models, cache, capsys):
    noisy_folder(tmp_path)
    assert relabel.main([*FILES, *probe(models.blind), cache]) == 0
    assert "too poorly to overrule them" in " ".join(capsys.readouterr().out.split())
    lines = lines_of(only(tmp_path, "labels.csv"))
    assert sum(x["given"] != x["inferred"] for x in lines) == 1  # the blank
    assert 'class="warning"' in only(tmp_path, "labels.html").read_text(encoding="utf-8")


def test_an_image_that_breaks_after_planning_is_named_and_the_rest_kept(tmp_path, models, caplog):
    noisy_folder(tmp_path, HEADER[:2])
    argv = [*OWN, "method=probe", *probe(models.encoder), f"cache_dir={tmp_path / 'cache'}"]
    last = tmp_path / "photos/train/train159.png"
    whole = last.read_bytes()
    with pytest.raises(UserError, match=r"train159\.png is not a whole"):
        run_cell(*cell_and_site(*argv), lambda *_: last.write_bytes(whole[:30]))
    last.write_bytes(whole)
    with caplog.at_level("INFO", "benchmark"):
        run_cell(*cell_and_site(*argv))
    assert "Encoding 8 images" in caplog.text


DECLARED = {name: Catalogue().load("method", name) for name in Catalogue().names("method")}
PRETRAINED = [name for name, content in DECLARED.items() if Declarations.of(content).models]
PRETRAINED = [name for name in PRETRAINED if "renderer" not in name]  # See test_rendering.py.


@pytest.mark.parametrize("method", PRETRAINED)
def test_the_checks_of_every_method(method, models, cache, tmp_path):
    """Each on one kind of label, and together on several."""
    content = DECLARED[method]
    kind = {"probe": "ambiguous", "guided": "noisy"}.get(method, content["takes"][-1])
    encoder = {"encoder": str(models.encoder), "side": 8, "rounds": 1, "folds": 2}
    typed = dict(FEW)
    typed |= {f"method.{key}": x for key, x in encoder.items() if key in content}
    typed |= {f"method.probe.{key}": x for key, x in encoder.items() if "probe" in content}
    typed |= {"method.generator": str(models.generator)} if "generator" in content else {}
    site = cell_and_site("annotation=clean", "method=edm", cache)[1]
    cells = small_cells(Catalogue(), method, typed, site)
    trial = Trial(cells[kind], site, cells, tmp_path)
    for check in CHECKS:
        check(trial)  # It raises if it fails.


def guided(models, cache):
    judge = [f"evaluation.judge_encoder={models.judge}", "evaluation.judge_side=8"]
    small = ["resolution=8", "steps=60", "evaluation.samples_per_class=4", *LIGHT_EVALUATION]
    generator = [f"method.generator={models.generator}", *probe(models.encoder, "method.probe")]
    return [*CONFIGS, "profile=pretrained", "extractor=pixels", *judge, *small, *generator, cache]


def test_two_ranks_share_the_features_and_samples_of_a_pretrained_method(models, tmp_path):
    def trained(count):
        own = [f"world_size={count}", f"results_dir={count}", "device=cpu", "micro_batch=2"]
        cell = ["dataset=bars", "annotation=sym40", "method=guided", *own]
        ended = forked.run("train", *guided(models, f"cache_dir=c{count}"), *cell, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
        return read_json(next(tmp_path.glob(f"{count}/*/result.json")))

    one, two = trained(1), trained(2)
    assert (two["weights_sha256"], two["world_size"]) == (one["weights_sha256"], 2)
    assert two["metrics"] == pytest.approx(one["metrics"])


def test_a_sweep_marks_pretrained_methods_and_never_ranks_them_with_others(
    tmp_path, models, cache, no_pdf
):
    grid = ["+grid=noisy", "dataset=bars", "annotations=sym40", "methods=[naive,probe,guided]"]
    argv = [*grid, *guided(models, cache), *probe(models.encoder), NARROW, "batch_size=16"]
    for cell in (plan := grid_plan(*argv)).cells:
        run_cell(cell, plan.site)
    assert sweep.main(argv) == 0
    text = (tmp_path / "reports/noisy.md").read_text(encoding="utf-8")
    rows = [line for line in text.splitlines() if "†" in line and line.startswith("|")]
    assert (len(rows), "**" in "".join(rows), text.count("| Method")) == (2, False, 1)
    assert "uses pretrained a local model" in text
    assert r"$^\dagger$" in (tmp_path / "reports/noisy.tex").read_text(encoding="utf-8")
    marked = {x["method"] for x in lines_of(tmp_path / "reports/noisy.csv") if x["pretrained"]}
    assert marked == {"probe", "guided"}

    (run,) = tmp_path.glob("results/*-guided-*")
    result = read_json(run / "result.json")
    assert result["metrics"]["labels_before"] < 70 < 97 < result["metrics"]["labels_after"]
    assert result["protocol"]["judge_accuracy"] == 100
    assert len(result["reused"]) == 1  # the probe's cell
    assert sample.main([f"run={run}", "count=1", "threads=1", cache]) == 0
    assert len(list(run.glob("generated/*/*.png"))) == 4
    assert report.main([]) == 0
    assert "Guided†" in (tmp_path / "reports/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("resolution=4", r"(?s)draws 8x8 grey images, and these are 4x4 grey.*resolution=8"),
        ("evaluation.judge_encoder={encoder}", "has taught this method"),
    ],
)
def test_guided_refuses_before_it_trains(tmp_path, models, cache, setting, message):
    argv = ["dataset=bars", "annotation=sym40", "method=guided", *guided(models, cache)]
    with pytest.raises(UserError, match=message):
        train.main([*argv, setting.format(encoder=models.encoder)])
    assert not (tmp_path / "results").exists()


def test_the_probe_cannot_be_the_classifier_of_one_fold(models, cache):
    cad = ["dataset=bars", "annotation=sym40", "method=cad", "method.classifier=probe", cache]
    with pytest.raises(UserError, match="must train on one fold"):
        train.main([*CONFIGS, *cad, "resolution=8", *probe(models.encoder, "method.classifier")])


TWO_STAGE = [*OWN, "method=two_stage", "resolution=8", "steps=4", NARROW, *LIGHT_EVALUATION]


def test_two_stage_trains_on_the_probes_labels(tmp_path, models, cache):
    noisy_folder(tmp_path, HEADER[:2])
    chosen = ["method.classifier=probe", *probe(models.encoder, "method.classifier"), cache]
    cell, site = cell_and_site(*TWO_STAGE, *chosen, "resolution=4")  # the probe still sees 8x8
    result = run_cell(cell, site)
    method = open_run(result.parent, site, torch.device("cpu")).method
    assert method.relabelled.int().argmax(dim=1).tolist() == [0, 1, 2, 3] * 40
    assert read_json(result)["label_review"]["flagged"] == 12
    assert read_json(result)["display"]["method"]["pretrained"]


def test_two_stage_takes_noisy_labels_with_blanks(tmp_path, cache):
    noisy_folder(tmp_path, HEADER[:2])
    cell, site = cell_and_site(*TWO_STAGE, "method.classifier.steps=60", cache)
    method = open_run(run_cell(cell, site).parent, site, torch.device("cpu")).method
    assert 12 not in method.earlier_stages()["classifier"].rows
    assert method.relabelled[12].tolist() == [True, False, False, False]


def test_a_large_cell_says_how_long_a_cpu_would_take(caplog, cache):
    large = ["dataset=cifar10", "annotation=sym40", "method=two_stage", "method.classifier=probe"]
    small = ["annotation=sym40", "method=two_stage"]
    for argv, warnings in [(small, 0), ([*large, "profile=paper"], 1)]:
        cell, site = cell_and_site(*argv, cache)
        announce_cpu_time(RunFolder(site.results_dir, cell), site)
        assert (
            len(re.findall(r"roughly [\d.]+ h on this CPU. It needs a GPU", caplog.text))
            == warnings
        )


def test_own_labels_need_no_inception(tmp_path, cache, caplog):
    noisy_folder(tmp_path, HEADER[:2])
    argv = [*OWN, "profile=small", "method=delta_fast", "resolution=8", "steps=2", "batch_size=4"]
    argv += [NARROW, *LIGHT_EVALUATION, "download=false", "evaluation.accuracy_images=8", cache]
    with pytest.raises(UserError, match="inception"):
        train.main([*argv, "extractor=inception"])
    assert train.main(argv) == 0
    assert "Going on with extractor=none" in caplog.text
    assert read_json(only(tmp_path, "result.json"))["extractor"] == "none"
    assert len(lines_of(only(tmp_path, "labels.csv"))) == 8
    classifier = [*OWN, "profile=small", "method=probe", "download=false", cache]
    plan = plan_runs(parse_arguments(classifier, "train", None))
    assert without_missing_inception(plan) is plan


def test_the_pretrained_profile_takes_every_core_unless_told(monkeypatch, cache):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    typed = [[], ["threads=2"], ["workers=2"], ["site=slurm"]]
    assert [grid_plan("+grid=photos", *x, cache).site.threads for x in typed] == [6, 2, 3, 1]
    assert grid_plan("+grid=demo", cache).site.threads == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    typed = [[], ["threads=5"], ["workers=2"]]
    assert [grid_plan("+grid=photos", *x, cache).site.threads for x in typed] == [4, 5, 2]
