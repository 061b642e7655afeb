"""Pictures of latents, by networks with random weights."""

from dataclasses import replace

import pytest
import torch
from tiny_models import save_encoder, save_generator
from torch.nn.functional import cosine_similarity

from baselines.pretrained.drawing import DrawingSettings, draw
from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import FrozenUNet
from delta_core.data.spaces import Projection

SHORT = DrawingSettings(guided_steps=4, plain_steps=1, attempts=1)
IMAGES = torch.randint(256, (40, 1, 8, 8), generator=torch.Generator().manual_seed(0)).byte()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def files(save):
        return ModelFiles(save(tmp_path_factory.mktemp("model")), "tiny")

    encoder = ImageEncoder(files(save_encoder), 8)
    return FrozenUNet(files(save_generator)), encoder, Projection.fit(encoder(IMAGES), 4, 0.25)


@pytest.fixture(scope="module")
def latents(models):
    _, encoder, projection = models
    return projection.encode(encoder(IMAGES[:12]))


def matches(models, latents, **changes):
    _, encoder, projection = models
    settings = replace(SHORT, emphasis=0, **changes)
    images = draw(*models, latents, range(len(latents)), settings=settings)
    seen = projection.encode(encoder.differentiable(images / 2 + 0.5))
    return cosine_similarity(seen, latents, dim=3).flatten()


def test_the_differentiable_call_gives_the_same_features(models):
    encoder, pixels = models[1], (IMAGES / 255).requires_grad_()
    features = encoder.differentiable(pixels)
    torch.testing.assert_close(features, encoder(IMAGES))
    assert torch.autograd.grad(features[:, 0].sum(), pixels)[0].any()


@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
def test_it_draws_float_images_in_range_with_gradients_off(models, latents, autocast):
    with torch.no_grad():
        images = draw(*models, latents[:2], [0, 1], autocast, SHORT)
    assert (images.shape, images.dtype) == ((2, 1, 8, 8), torch.float32)
    assert 0 < images.abs().max() <= 1


def test_guidance_brings_an_image_towards_its_latent(models, latents):
    assert matches(models, latents, push=1).mean() > matches(models, latents, push=0).mean() + 0.2


def test_an_image_depends_on_its_seed_and_not_on_its_batch(models, latents):
    settings = replace(SHORT, attempts=2, good_match=1)
    together = draw(*models, latents[[0, 1, 1]], [5, 6, 7], settings=settings)
    alone = draw(*models, latents[[1]], [6], settings=settings)
    torch.testing.assert_close(alone[0], together[1], atol=1e-2, rtol=0)
    assert (together[1] - together[2]).abs().max() > 0.5


def test_only_a_poor_match_is_drawn_again_and_the_best_stays(models, latents):
    once = matches(models, latents, push=0)
    middle = once.quantile(0.5).item()
    gain = matches(models, latents, push=0, attempts=3, good_match=middle) - once
    assert gain[once > middle].abs().max() < 1e-4
    assert gain.min() > -1e-4
    assert gain.max() > 0.1


def test_no_latents_give_no_images(models, latents):
    assert draw(*models, latents[:0], []).shape == (0, 1, 8, 8)


def test_latents_that_cannot_be_drawn_are_refused(models, latents):
    with pytest.raises(ValueError, match="as many seeds"):
        draw(*models, latents, [0])
    with pytest.raises(ValueError, match="has 4 dimensions, not 3"):
        draw(*models, latents[:1, ..., :3], [0])
    with pytest.raises(ValueError, match="not finite"):
        draw(*models, latents[:1] * torch.nan, [0])


@pytest.mark.parametrize("change", [{"attempts": 0}, {"last_guided_sigma": 9}, {"churn": -1}])
def test_settings_out_of_range_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        DrawingSettings(**change)
