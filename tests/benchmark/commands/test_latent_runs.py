"""profile=latent as a user runs it, with a tiny local encoder."""

import csv
import shutil

import pytest
import torch
from helpers import CONFIGS, LIGHT_EVALUATION, cell_and_site, read_json
from photos import HEADER, make, save, text_of
from safetensors.torch import load_file
from tiny_models import save_encoder

from baselines.views.copies import strong_copy, weak_copy
from benchmark import classify, export, sample, train
from benchmark.config.declarations import Declarations
from benchmark.config.yaml_files import Catalogue
from benchmark.datasets.loading import build_data
from benchmark.datasets.spaces import PROJECTION, share_a_space
from benchmark.errors import UserError
from benchmark.evaluation.sample_scores import gaussian_samples
from benchmark.launch.preflight import preflight
from benchmark.launch.run_cell import run_cell
from benchmark.support.tensor_files import save_tensors
from benchmark.training.build import build_space
from benchmark.training.runtime import feature_cache
from delta_core import Naive

ANNOTATIONS = {"noisy": "sym40", "ambiguous": "random", "semi": "labels10", "clean": "clean"}
EDM = ["dataset=bars", "annotation=clean", "method=edm"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_encoder(folder / "encoder")
    return folder


@pytest.fixture
def latent(models, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = [f"space.encoder={models / 'encoder'}", "space.side=8", "space.dims=6"]
    budget = ["resolution=8", "steps=6", "batch_size=8", "evaluation.samples_per_class=8"]
    quiet = ["tensorboard=false", "review_images=8", cache]
    return [*CONFIGS, "profile=latent", *space, *budget, *LIGHT_EVALUATION, *quiet]


def finished(*argv):
    return run_cell(*cell_and_site(*argv))


@pytest.mark.parametrize(
    "method",
    [
        x
        for x in Catalogue().names("method")
        if not Declarations.of(Catalogue().load("method", x)).models
    ],
)
def test_every_method_trains_in_the_space(latent, method):
    takes = Catalogue().load("method", method)["takes"]
    annotation = next(name for kind, name in ANNOTATIONS.items() if kind in takes)
    short = ["method.timesteps=10", "method.last_beta=0.4"] * (method == "cond_prior")
    path = finished(*latent, "dataset=bars", f"annotation={annotation}", f"method={method}", *short)
    result = read_json(path)
    assert result["metrics"].keys() & {"accuracy", "cw_fid"}
    assert "is" not in result["metrics"]
    assert result["protocol"]["space"]["dims"] == 6


def test_delta_learns_the_classes_from_candidate_sets(latent):
    cell = ["dataset=bars", "annotation=random", "method=delta", "method.network.width=32"]
    longer = ["steps=200", "batch_size=32", "evaluation.sampler_steps=8", "method.lr=0.01"]
    kept = [x for x in latent if x.split("=")[0] not in {y.split("=")[0] for y in longer}]
    result = read_json(finished(*kept, *cell, *longer))
    assert result["metrics"]["consistency"] > 90
    for control in ("real_images", "gaussian"):
        assert result["protocol"][control].keys() >= {"cw_fid", "density", "coverage"}
        assert result["protocol"][control]["consistency"] > 90


def test_the_metrics_see_unclamped_samples(latent, monkeypatch):
    def far_away(self, classes, noise, inference):
        return noise.clamp(-1, 1) if inference.clamp else noise + 100

    monkeypatch.setattr(Naive, "sample", far_away)
    result = read_json(finished(*latent, *EDM))
    assert result["metrics"]["fid"] > 1000 * result["protocol"]["real_images"]["fid"]


def test_the_projection_sees_no_held_out_image_and_stays_with_the_run(latent):
    cell, site = cell_and_site(*latent, *EDM, "split=val")
    data, cache = build_data(cell, site.data_dir, site), feature_cache(site, torch.device("cpu"))
    latents = build_space(cell, data, site).inputs(data.train, cache)
    assert latents.mean(dim=0).abs().max() < 1e-4
    assert latents.square().mean().sqrt() == pytest.approx(0.5)

    (path,) = site.results_dir.glob(f"*/{PROJECTION}")
    shutil.copytree(path.parent, twin := path.parent.with_name("twin"))
    assert share_a_space(path.parent, twin)
    save_tensors(path, (stored := load_file(path)) | {"basis": -stored["basis"]})
    torch.testing.assert_close(build_space(cell, data, site).inputs(data.train, cache), -latents)
    assert not share_a_space(path.parent, twin)


def test_a_classifier_gets_a_copy_for_each_view(latent):
    cell, site = cell_and_site(*latent, *EDM)
    data, cache = build_data(cell, site.data_dir, site), feature_cache(site, torch.device("cpu"))
    space = build_space(cell, data, site)
    own, plain, strong = space.inputs(data.train, cache, ["plain", "randaugment"]).unbind(dim=1)
    assert torch.equal(own, plain)
    assert (own - strong).norm(dim=-1).min() > 0

    channels = torch.tensor([1.0, 2.0, 3.0]).view(1, 3, 1, 1).expand(200, 3, 1, 6)
    assert weak_copy(channels, torch.Generator()).unique().tolist() == [1, 2]
    assert strong_copy(channels, torch.Generator()).unique().tolist() == [0, 3]


def test_checking_a_sweep_encodes_nothing(latent, tmp_path):
    own_cache = [x for x in latent if not x.startswith("cache_dir")] + ["cache_dir=cache"]
    cell, site = cell_and_site(*own_cache, *EDM)
    preflight([cell], site)
    assert not (tmp_path / "cache" / "features").exists()
    run_cell(cell, site)
    assert (tmp_path / "cache" / "features").exists()


def test_the_gaussian_has_each_classs_mean_and_covariance():
    real = torch.randn(60, 3) @ torch.randn(3, 3) + 5 * (true := torch.arange(60) % 2)[:, None]
    requested = torch.arange(40_000) % 2
    drawn = gaussian_samples(real, true, requested, torch.Generator().manual_seed(0))
    for label in (0, 1):
        ours, theirs = drawn[requested == label], real[true == label]
        torch.testing.assert_close(ours.mean(dim=0), theirs.mean(dim=0), atol=0.1, rtol=0)
        torch.testing.assert_close(ours.T.cov(), theirs.T.cov(), atol=0.1, rtol=0.05)


def test_a_users_folder_trains_and_classifies_but_draws_no_images(latent, tmp_path):
    rows = make(tmp_path, per_class=10)
    save(tmp_path, text_of([row[:2] for row in rows], HEADER[:2]))
    own = ["dataset=folder", "annotation=given", "dataset.images=photos"]
    assert train.main([*latent, *own, "dataset.labels=labels.csv", "method=delta"]) == 0
    (run,) = tmp_path.glob("results/folder-*")
    assert read_json(run / "result.json")["sample_grid"]["shows"] == "nearest_training"
    cache = latent[-1]
    assert classify.main([f"run={run}", "images=photos", "out_file=p.csv", cache]) == 0
    with (tmp_path / "p.csv").open(encoding="utf-8", newline="") as file:
        assert len(list(csv.DictReader(file))) == len(rows)
    for command in (sample, export):
        with pytest.raises(UserError, match="which only a renderer turns into images"):
            command.main([f"run={run}", "out_dir=out", cache])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("method=edm extractor=judge", "samples are features"),
        ("method=probe", "Use profile=pretrained"),
        ("method=edm space.dims=33", "at most 32 dimensions"),
        ("method=edm space.dims=160", "needs more than that many training images"),
        ("method=edm space.rms=0", "must be positive"),
    ],
)
def test_mistakes_are_named(latent, typed, message):
    kept = [x for x in latent if not (x.startswith("space.dims") and "space.dims" in typed)]
    with pytest.raises(UserError, match=message):
        finished(*kept, "dataset=bars", "annotation=clean", *typed.split())


def test_pixels_cannot_be_scored_in_a_space():
    with pytest.raises(UserError, match="goes with profile=latent"):
        cell_and_site("annotation=clean", "method=edm", "extractor=space")
