"""Annotations that map a dataset to a dataset."""

import csv
from dataclasses import replace

import numpy as np
import on_disk
import pytest
import torch
from helpers import read_json
from photos import make
from safetensors.torch import load_file
from tiny_models import save_encoder

from benchmark.datasets.image_set import ImageFiles
from benchmark.datasets.loading import build_data, build_labels, corrupted
from benchmark.datasets.spaces import PROJECTION
from benchmark.errors import UserError
from benchmark.launch.run_cell import run_cell
from benchmark.training.build import build_space
from benchmark.training.runtime import feature_cache
from delta_core import WeakLabels


def applied(cell, site):
    return corrupted(cell, build_data(cell, site.data_dir, site))


def clean(data):
    return WeakLabels.clean(torch.from_numpy(data.train.labels), data.num_classes)


def test_it_sees_the_images_at_their_own_size(plan):
    whole, labels = applied(*plan("annotation=by_corner"))
    is_dark = whole.train.images[:, 0, 0, 0] < 20
    assert 0 < is_dark.sum() < 160
    assert np.array_equal(labels.mask.int().argmax(dim=1), ~is_dark * whole.train.labels)
    result = read_json(run_cell(*plan("annotation=by_corner", "resolution=4", "extractor=none")))
    assert result["labels_sha256"] == labels.sha256()


def test_the_whole_cell_sees_the_images_that_are_kept(plan):
    cell, site = plan("annotation=few_kept", "resolution=6")
    path = run_cell(cell, site)
    assert read_json(path)["protocol"]["reference_images"] == 125
    with path.with_name("labels.csv").open(encoding="utf-8", newline="") as file:
        assert len(list(csv.DictReader(file))) == 125
    assert load_file(path.with_name("task.safetensors"))["mask"].shape == (125, 4)
    assert applied(cell, site)[0].image_shape == (1, 6, 6)
    with pytest.raises(UserError, match="changes the dataset"):
        build_labels(cell, build_data(cell, site.data_dir))


def test_a_space_is_fitted_to_the_images_that_are_kept(plan, tmp_path):
    save_encoder(tmp_path / "encoder")
    space = [f"space.encoder={tmp_path / 'encoder'}", "space.side=8", "space.dims=6"]
    few = ["evaluation.samples_per_class=4", "review_images=8"]
    cell, site = plan("profile=latent", "dataset=many_bars", "annotation=few_kept", *space, *few)
    path = run_cell(cell, site)
    assert read_json(path)["protocol"]["space"]["train_images"] == 215
    data, cache = applied(cell, site)[0], feature_cache(site, torch.device("cpu"))
    features = cache(build_space(cell, data, site).encoder, data.train.originals)
    torch.testing.assert_close(load_file(path.with_name(PROJECTION))["mean"], features.mean(dim=0))


def test_held_out_images_are_corrupted_too(plan):
    held_out = ["dataset=many_bars", "split=val", "evaluation.likelihood=true", "extractor=none"]
    result = read_json(run_cell(*plan("annotation=few_kept", "review_images=8", *held_out)))
    assert result["protocol"]["likelihood_labels"] == 3 * 8 + 5


def test_an_encoder_reads_a_users_files_unless_their_pixels_were_changed(
    plan, tmp_path, monkeypatch
):
    def mirrored(data, seed, kept):
        train = replace(data.train, images=data.train.images[:][..., ::-1])
        return replace(data, train=train), clean(data)

    make(tmp_path, per_class=10)
    own = plan("dataset=folder", f"dataset.images={tmp_path / 'photos'}", "annotation=few_kept")
    assert isinstance(applied(*own)[0].train.originals, ImageFiles)
    monkeypatch.setattr(on_disk, "long_tail", mirrored)
    train = applied(*own)[0].train
    assert np.array_equal(train.originals.read(16), train.images)


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        (lambda data, seed, kept: clean(data), "must return an ImageSet and WeakLabels"),
        (lambda labels, num_classes, seed, kept: labels, "must return WeakLabels"),
        (lambda data, seed, kept: (data, clean(data)[:kept]), "has labelled 5 images .* kept 160"),
    ],
)
def test_a_wrong_return_is_named(plan, monkeypatch, corruption, message):
    monkeypatch.setattr(on_disk, "long_tail", corruption)
    with pytest.raises(UserError, match=f"annotation few_kept.*{message}"):
        applied(*plan("annotation=few_kept"))


@pytest.mark.parametrize(
    "corruption",
    [lambda x, rng, kept: (x, clean(x)), lambda y, k, s, kept: WeakLabels.clean(y, k)],
)
def test_its_parameters_may_have_any_names(plan, monkeypatch, corruption):
    monkeypatch.setattr(on_disk, "long_tail", corruption)
    data, labels = applied(*plan("annotation=few_kept"))
    assert labels.sha256() == clean(data).sha256()


def test_a_function_of_neither_form_is_shown_both(plan, monkeypatch):
    monkeypatch.setattr(on_disk, "long_tail", lambda data, kept: data)
    forms = r"takes \(data\).*\n.*\(data, seed\).*\(labels, num_classes, seed\)"
    with pytest.raises(UserError, match=forms):
        applied(*plan("annotation=few_kept"))
