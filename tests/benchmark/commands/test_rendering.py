"""Renderers, the autoencoder's space and `balance` as a user runs them, with tiny local models."""

import json
import multiprocessing
import shutil

import forked
import numpy as np
import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, cell_and_site, grid_plan, read_json
from photos import HEADER, make, save, text_of
from PIL import Image
from stranger import draw_without_our_packages
from tiny_models import save_autoencoder, save_encoder, save_generator

from baselines.pretrained import feature_guide
from benchmark import balance, classify, export, report, sample, sweep, train
from benchmark.config.declarations import Declarations
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.support.tensor_files import load_tensors
from delta_core import load_model

ANNOTATIONS = {"noisy": "sym40", "ambiguous": "random", "semi": "labels10", "clean": "clean"}
METHODS = {name: Catalogue().load("method", name) for name in Catalogue().names("method")}
DIFFUSION = [
    name
    for name, content in METHODS.items()
    if content.get("family") == "diffusion" and not Declarations.of(content).models
]
SMALL_DIT = ["method.network.width=32", "method.network.depth=3"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_encoder(folder / "encoder")
    save_encoder(folder / "judge", seed=1)
    save_generator(folder / "unet")
    save_autoencoder(folder / "autoencoder")
    return folder


@pytest.fixture
def usual(models, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(feature_guide, "STEPS", 5)
    budget = ["resolution=8", "batch_size=8", "evaluation.samples_per_class=4"]
    return [*CONFIGS, *budget, "tensorboard=false", "review_images=8", "threads=1", cache]


def of_renderer(models, kind):
    return {
        "unet": [f"method.network.model={models / 'unet'}", f"method.guide={models / 'unet'}"],
        "dit": [*SMALL_DIT, f"autoencoder={models / 'autoencoder'}"],
        "pixels": [*SMALL_DIT, "method.network.patch=2"],
    }[kind] + [f"method=renderer_{kind}", "method.sampler_steps=4", "batch_size=8"]


def scoring(models):
    judge = [f"evaluation.judge_encoder={models / 'judge'}", "evaluation.judge_side=8"]
    return ["extractor=pixels", *judge]


def latent(models, kind="pixels", steps=3):
    space = [f"space.encoder={models / 'encoder'}", "space.side=8", "space.dims=6"]
    renderer = [f"renderer.{x}" for x in (*of_renderer(models, kind), f"steps={steps}")]
    return ["profile=latent", *space, "render=true", *renderer, "evaluation.noise_levels=2"]


def alone(models, kind):
    encoder = [f"method.encoder={models / 'encoder'}", "method.side=8", "method.dims=6"]
    cell = ["dataset=bars", "annotation=clean", "profile=pretrained"]
    return [*cell, *encoder, *of_renderer(models, kind), *scoring(models)]


def drawn_by_a_stranger(*folders):
    stranger = (forked.FORK if forked.CAN_FORK else multiprocessing.get_context("spawn")).Process(
        target=draw_without_our_packages, args=[{str(folder): {} for folder in folders}]
    )
    stranger.start()
    stranger.join()
    assert stranger.exitcode == 0
    return [np.asarray(Image.open(f"{folder}.png"), int) for folder in folders]


def assert_export_draws_as_sample(run, cache):
    assert export.main([f"run={run}", "out_dir=exported", cache]) == 0
    assert sample.main([f"run={run}", "classes=high", "count=2", "seed=3", cache]) == 0
    (ours,) = (np.asarray(Image.open(x), int) for x in run.glob("generated/1-high/*0001.png"))
    (theirs,) = drawn_by_a_stranger(run.parents[1] / "exported")
    assert ours.shape == (8, 8)
    assert np.abs(ours - theirs).max() <= 1 < ours.std()


def test_through_a_renderer_delta_draws_the_classes_and_shares_it(usual, models, tmp_path):
    typed = [*usual, *latent(models, steps=250), *scoring(models), "dataset=bars", "steps=150"]
    typed += [
        "renderer.method.lr=0.004",
        "renderer.method.condition_noise=0.2",
        "evaluation.sampler_steps=8",
        "renderer.batch_size=32",
        "renderer.method.sampler_steps=8",
    ]
    for cell in (["annotation=random", "method=delta"], ["annotation=sym40", "method=naive"]):
        assert train.main([*typed, *cell, "batch_size=32", "method.network.width=32"]) == 0
    (renderer,) = map(read_json, tmp_path.glob("results/*renderer*/result*.json"))
    (delta,) = map(read_json, tmp_path.glob("results/*-delta-*/result.json"))
    assert renderer["protocol"]["conditions"] == "held-out"
    assert min(x["metrics"]["consistency"] for x in (renderer, delta)) >= 75
    assert delta["protocol"]["rendered_real"].items() >= renderer["metrics"].items()
    assert delta["protocol"]["renderer"]["weights_sha256"] == renderer["weights_sha256"]
    assert delta["extractor"] == "pixels"
    assert delta["protocol"]["memorisation"]["copies_percent"] == 0


def test_a_unet_learns_its_condition_without_a_guide(usual, models, tmp_path):
    # From random weights, a prediction of the noise never gets exact enough for high noise levels.
    unet = save_generator(tmp_path / "unet", prediction_type="v_prediction")
    typed = [f"method.network.model={unet}", "method.guide=null"]
    typed += ["steps=250", "batch_size=16", "method.lr=0.002"]
    typed += ["method.condition_noise=0.2", "method.sampler_steps=8"]
    result = read_json(run_cell(*cell_and_site(*usual, *alone(models, "unet"), *typed)))
    assert result["metrics"]["consistency"] >= 70


@pytest.mark.parametrize("kind", ["unet", "dit"])
def test_a_rendered_run_samples_and_exports_without_training_again(
    usual, models, tmp_path, cache, kind
):
    cell = [*usual, "dataset=bars", "annotation=clean", "method=edm", "steps=4"]
    rendered = [*cell, *latent(models, kind), "extractor=none"]
    assert train.main(rendered) == 0
    (run,) = tmp_path.glob("results/*-edm-*")
    first = read_json(run / "result.json")
    assert train.main([x for x in rendered if not x.startswith(("render", "extractor"))]) == 0
    second = read_json(run / "result.json")
    assert (second["extractor"], second["weights_sha256"]) == ("space", first["weights_sha256"])
    assert_export_draws_as_sample(run, cache)
    assert "which become images with the help of" in (tmp_path / "exported/README.md").read_text()

    (renderer,) = tmp_path.glob("results/*renderer*")
    shutil.move(renderer, tmp_path / "elsewhere")
    assert sample.main([f"run={run}", "renderer=elsewhere", "count=1", cache]) == 0
    for typed, message in [
        ([f"run={run}"], "is not a finished run"),
        ([f"run={run}", f"renderer={run}"], "which is no renderer"),
        (["run=elsewhere"], "knows no classes"),
    ]:
        with pytest.raises(UserError, match=message):
            sample.main([*typed, cache])


class StopError(BaseException):
    pass


@pytest.mark.parametrize("kind", ["unet", "dit"])
def test_a_renderer_resumes_exactly_and_ignores_the_labels(usual, models, kind):
    def stop_at_three(stage, done, total):
        if (stage, done) == ("training", 3):
            raise StopError

    typed = [*usual, *alone(models, kind), "steps=6", "checkpoint_seconds=0"]
    with pytest.raises(StopError):
        run_cell(*cell_and_site(*typed), stop_at_three)
    resumed = read_json(run_cell(*cell_and_site(*typed)))
    whole = read_json(run_cell(*cell_and_site(*typed, "annotation=sym40")))
    assert resumed["weights_sha256"] == whole["weights_sha256"]


def test_two_ranks_train_the_renderer_that_one_does(usual, models, tmp_path):
    def weights(count):
        own = [f"world_size={count}", f"results_dir={count}", "device=cpu", "steps=4"]
        ended = forked.run("train", *usual, *alone(models, "dit"), *own, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
        (path,) = tmp_path.glob(f"{count}/*/checkpoint-*4.safetensors")
        return load_tensors(path)[0]

    torch.testing.assert_close(weights(2), weights(1), atol=2e-4, rtol=0)


def test_a_dry_run_lists_one_renderer_for_each_set_of_images(capsys, cache):
    typed = ["profile=latent", "render=true", "seeds=[0,1]", cache]
    assert sweep.main(["+grid=table1", *typed, "dry_run=true", "format=json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert {(x["dataset"], x["method"]) for x in rows if "renderer" in x["method"]} == {
        ("cifar10", "renderer_unet"),
        ("imagenette", "renderer_dit"),
    }
    assert len(rows) == 2 + len(grid_plan("+grid=table1", "profile=latent", "seeds=[0,1]").cells)
    plain, peoples = (
        cell_and_site("profile=latent", "render=true", "method=delta", *x.split())[0]
        for x in ("dataset=cifar10 annotation=sym40", "dataset=cifar10n annotation=real")
    )
    assert plain.evaluation.renderer == peoples.evaluation.renderer


def test_swept_settings_reach_the_renderer(usual, models, tmp_path):
    save(tmp_path, text_of([x for x in make(tmp_path, 20) if x[2] == "train"], HEADER[:2]))
    typed = ["+grid=table1", *usual, *latent(models), "methods=delta", "annotations=sym40"]
    typed += ["dataset=folder", "dataset.images=photos", "dataset.labels=labels.csv"]
    typed += ["dataset.single_labels=trusted", "extractor=none", "dataset.test_share=0.2,0.3"]
    cells = grid_plan(*typed, "renderer.steps=20,40", "evaluation.k=1,2").cells
    assert len({cell.renderer.evaluation_id for cell in cells}) == len(cells) == 8
    for cell in cells:
        assert cell.renderer.dataset.settings() == cell.dataset.settings()
        assert cell.renderer.training.steps == cell.overrides["renderer.steps"]
        assert cell.evaluation.k == cell.overrides["evaluation.k"]
    with pytest.raises(UserError, match="stepz"):
        grid_plan(*typed, "renderer.stepz=20,40")


def test_only_cifar10_is_drawn_with_its_guide(tmp_path, cache):
    for row in make(tmp_path, per_class=8):
        with Image.open(path := tmp_path / "photos" / row[0]) as grey:
            Image.merge("RGB", [grey, grey, grey.rotate(90)]).save(path)
    folder = f"folder dataset.images={tmp_path / 'photos'} extractor=none annotation=given"
    typed = ["profile=latent", "render=true", "method=delta", "annotation=sym40", cache]
    ten, hundred, own = (
        cell_and_site(*typed, *f"dataset={x}".split())[0].renderer.method
        for x in ("cifar10", "cifar100", folder)
    )
    assert ten.arguments["guide"]
    assert (hundred.name, hundred.arguments["guide"]) == ("renderer_unet", None)
    assert own.name == "renderer_pixels"


def test_no_renderer_sees_images_that_an_annotation_has_dropped(usual, models, tmp_path):
    typed = [*usual, *latent(models), *scoring(models), "dataset=bars", "method=delta", "steps=2"]
    with pytest.raises(UserError, match="drops or changes training images"):
        train.main([*typed, "annotation=long_tail"])
    assert not list(tmp_path.glob("results/*"))
    assert train.main([*typed, "annotation=open_set"]) == 0


def test_classifiers_stay_in_the_table_of_rendered_cells(usual, models, tmp_path, capsys):
    typed = [*usual, *latent(models), *scoring(models), "dataset=bars", "steps=2", "workers=1"]
    assert sweep.main(["+grid=table3", *typed, "methods=[delta,ce]", "annotations=sym40"]) == 0
    assert capsys.readouterr().out.count("Table 3:") == 1
    assert report.main([]) == 0
    assert "profile=pretrained" not in capsys.readouterr().out
    cell = cell_and_site(*typed[:-1], "annotation=sym40", "method=linear_probe")[0]
    assert cell.renderer is None


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("render=true", "goes with profile=latent"),
        ("profile=latent render=true renderer.stepz=3", "stepz"),
        ("profile=latent renderer.steps=3", "renderer.steps"),
        ("profile=latent method.network=dit", "which no autoencoder takes"),
        ("method=ce autoencoder=stabilityai/sd-vae-ft-mse", "needs pixels"),
    ],
)
def test_mistakes_are_named(typed, message):
    with pytest.raises(UserError, match=message):
        cell_and_site("dataset=cifar10", "annotation=sym40", "method=delta", *typed.split())


def on_latents(models):
    return ["method.network=dit", *SMALL_DIT, f"autoencoder={models / 'autoencoder'}", "steps=3"]


@pytest.mark.parametrize("method", DIFFUSION)
def test_every_diffusion_method_trains_the_transformer_on_latents(
    usual, models, method, no_label_review
):
    annotation = next(x for kind, x in ANNOTATIONS.items() if kind in METHODS[method]["takes"])
    short = ["method.timesteps=10", "method.last_beta=0.4"] * (method == "cond_prior")
    cell = ["dataset=bars", f"annotation={annotation}", f"method={method}", *short]
    path = run_cell(*cell_and_site(*usual, *cell, *on_latents(models), *LIGHT_EVALUATION))
    assert "cw_fid" in read_json(path)["metrics"]
    assert Image.open(path.with_name("samples.png")).size == (4 * 60, 4 * 60)


def test_a_run_on_latents_samples_classifies_loads_and_exports(usual, models, tmp_path, cache):
    cell = ["dataset=bars", "annotation=random", "method=delta_fast", *LIGHT_EVALUATION]
    run = run_cell(*cell_and_site(*usual, *cell, *on_latents(models))).parent.resolve()
    assert_export_draws_as_sample(run, cache)
    assert classify.main([f"run={run}", f"images={run / 'generated/1-high'}", cache]) == 0
    with pytest.raises(ValueError, match="Name that folder"):
        load_model(run)
    assert load_model(run, models / "autoencoder").draw("high").shape == (1, 1, 8, 8)


def test_balance_times_itself_fills_the_rare_class_and_measures(usual, models, tmp_path, capsys):
    rows = [row for row in make(tmp_path, per_class=20) if row[2] == "train"]
    rare = [row for row in rows if row[1] == "dog"][5:]
    save(tmp_path, text_of([row for row in rows if row not in rare], HEADER[:2]))
    typed = [*usual, *latent(models), "dataset.images=photos", "dataset.labels=labels.csv"]
    typed += ["steps=5", "out_dir=more", "dataset.single_labels=trusted"]
    assert balance.main([*typed, "dry_run=true"]) == 0
    assert "Draw about 12 images" in (said := capsys.readouterr().out)
    assert "on this machine" in said
    for wrong, message in {
        "per_class=2": "Set a higher per_class",
        "out_dir=photos/more": "read as real images",
        "out_dir=labels.csv/more": "cannot be made",
        "method=linear_probe": "draws no samples",
    }.items():
        with pytest.raises(UserError, match=message):
            balance.main([*typed, wrong])
    assert not list(tmp_path.glob("results/*"))

    assert balance.main(typed) == 0
    counts = {x.name: len(list(x.iterdir())) for x in tmp_path.glob("more/*/")}
    assert counts == {"bird": 0, "café": 0, "cat": 0, "dog": 12}
    report = (tmp_path / "more/README.md").read_text(encoding="utf-8")
    assert "| dog | 4 | 12 | 1 |" in report
    assert "help this classifier." not in report  # The renderer has hardly been trained.
    with pytest.raises(UserError, match="holds other files"):
        balance.main(typed)
