"""Exporting a cell, scoring what other code makes of it, and checking a submission."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import CONFIGS, read_json
from photos import pixels
from tiny_models import save_encoder

from benchmark import data, score, verify
from benchmark.config.cell import settings_id
from benchmark.datasets.fashion import MINI_FILE
from benchmark.errors import UserError
from benchmark.reporting.results import Run

MINI = ["dataset=fashion_mini", "annotation=sym40", "seed=1"]
BARS = [*CONFIGS, "dataset=bars", "annotation=random", "resolution=8"]
FEW = "evaluation.samples_per_class=20"


def bar_class(path):
    return int(pixels(path).sum(axis=1).argmax()) // 2


def solved(task, out):
    """Copy the training images of each class as its samples, and classify the test images."""
    about = read_json(task / "task.json")
    for path in sorted(task.glob("train/*.png")):
        (folder := out / about["class_folders"][bar_class(path)]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    tests = sorted(task.glob("test/*.png"), reverse=True)
    answers = {"file": tests, "predicted": [about["class_names"][bar_class(x)] for x in tests]}
    pd.DataFrame(answers).to_csv(out / "p.csv")
    return [f"samples={out}", f"predictions={out / 'p.csv'}"]


@pytest.mark.parametrize("in_latents", [False, True])
def test_a_perfect_answer_gets_perfect_scores(tmp_path, cache, in_latents):
    cell = [*BARS, FEW, cache, "profile=quick"]
    if in_latents:
        encoder = f"space.encoder={save_encoder(tmp_path / 'encoder')}"
        cell += ["profile=latent", encoder, "space.side=8", "space.dims=6"]
    task = tmp_path / "task"
    assert data.main([*cell, f"out_dir={task}"]) == 0
    true = np.array([bar_class(path) for path in sorted(task.glob("train/*.png"))])
    mask, table = np.load(task / "train_mask.npy"), pd.read_csv(task / "labels.csv")
    assert mask[np.arange(len(true)), true].all()
    assert (list(table), len(table)) == (["file", "label", "may_be_wrong"], len(true))
    assert 0.1 < (true == np.arange(len(true)) % 4).mean() < 0.5  # The order tells nothing.

    argv = [*cell, "name=My net", f"results_dir={tmp_path / 'r'}", *solved(task, tmp_path / "out")]
    assert score.main(argv) == 0
    run = Run.of_file(path := next(tmp_path.glob("r/*/result.json")))
    assert (run.method_label, run.metrics["accuracy"]) == ("My net‡", 100)
    assert min(run.metrics[x] for x in ("worst_consistency", "precision", "sample_accuracy")) > 90
    if in_latents:
        latents = np.load(task / "train_latents.npy")
        for index, name in enumerate(read_json(task / "task.json")["class_folders"]):
            np.save(tmp_path / f"out/{name}.npy", latents[true == index])
        assert score.main([*argv, "overwrite=true"]) == 0
        assert Run.of_file(path).metrics["cw_fid"] == pytest.approx(run.metrics["cw_fid"], rel=0.01)
    assert len(list(tmp_path.glob("r/*/result*.json"))) == 1


def test_what_is_lacking_or_would_be_lost_is_named(tmp_path, cache):
    cell = [*BARS, FEW, cache, "profile=quick"]
    data.main([*cell, out_dir := f"out_dir={tmp_path / 'task'}"])
    with pytest.raises(UserError, match="holds other files"):
        data.main([*cell, out_dir])
    samples, predictions = solved(tmp_path / "task", out := tmp_path / "out")
    argv = [*cell, "name=mine", f"results_dir={tmp_path / 'r'}"]
    score.main([*argv, predictions])
    lines = (out / "p.csv").read_text().splitlines()
    (out / "short.csv").write_text("\n".join(lines[:-1]))
    (out / "twice.csv").write_text("\n".join([*lines, lines[1]]))
    for wrong, said in [
        ([], "name what to score"),
        ([samples, "name=DELTA"], "built-in"),
        ([samples], "overwrite=true"),
        ([samples, "evaluation.samples_per_class=41"], "has 40 images"),
        ([f"samples={tmp_path}"], "lacks the samples of a class"),
        ([f"predictions={out / 'short.csv'}"], "lacks 1 of the"),
        ([f"predictions={out / 'twice.csv'}"], "earlier row"),
    ]:
        with pytest.raises(UserError, match=said):
            score.main([*argv, *wrong])
    score.main([*argv, samples, "overwrite=true"])
    with pytest.raises(UserError, match="scored already, for other labels"):
        score.main([*argv, samples, "seed=1"])


def test_a_submission_is_checked_without_importing_its_code(tmp_path, cache, capsys):
    count = len(np.load(MINI_FILE)["y_test"])
    files = [f"test/{n:07d}.png" for n in range(count)]
    pd.DataFrame({"file": files, "predicted": "Bag"}).to_csv(tmp_path / "p.csv")
    where = [cache, f"results_dir={tmp_path / 'r'}"]
    score.main([*MINI, *where, "name=bags", f"predictions={tmp_path / 'p.csv'}"])
    honest = (path := next(tmp_path.glob("r/*/result.json"))).read_text()

    def verdict(change):
        change(result := json.loads(honest))
        path.write_text(json.dumps(result | {"evaluation_id": settings_id(result["settings"])}))
        capsys.readouterr()
        return verify.main(where), capsys.readouterr().out

    status, printed = verdict(lambda x: x["settings"]["method"].update(_target_="no.such.code"))
    assert (status, "1 of 1" in printed, "lacks the seeds [0, 2]" in printed) == (1, True, True)
    for seed in (0, 2):
        score.main(
            [*MINI, *where, "name=bags", f"predictions={tmp_path / 'p.csv'}", f"seed={seed}"]
        )
    assert verdict(lambda _: None)[0] == 0
    samples = len(np.load(MINI_FILE)["y_train"])
    copying = {"samples": samples, "memorisation": {"copies_percent": 99}}
    for change, said in [
        (lambda x: x["metrics"].update(accuracy=90), "its predictions give"),
        (lambda x: x.pop("predictions"), "0 predictions"),
        (lambda x: x["settings"].update(seed=2), "other labels"),
        (lambda x: x["settings"]["annotation"].update(rate=0.1), "annotation.rate"),
        (lambda x: x["settings"]["dataset"].update(_target_="os.abort"), "dataset._target_"),
        (lambda x: x["metrics"].update(coverage=101), "no score"),
        (lambda x: x["metrics"].update(cw_fid=1), "samples of each class"),
        (lambda x: x.update(metrics={"fid": 1}, protocol=copying), "99% of its samples"),
        (lambda x: x.pop("metrics"), "not a whole result"),
    ]:
        status, printed = verdict(change)
        assert (status, said in printed) == (1, True), printed
