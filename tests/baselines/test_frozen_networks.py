"""Pinning and loading frozen networks, the cache of their features, and guidance's maths."""

import shutil

import numpy as np
import pytest
import torch
from helpers import cell_and_site
from tiny_models import save_encoder, save_generator

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.guided import GuidedNaive, GuidedSettings
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import FrozenUNet, NoisedFeatures
from benchmark.config.hub import COMMITS, model_folder, pin
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageArray
from benchmark.diagnostics.method_checks import bars
from benchmark.errors import UnavailableError, UserError
from delta_core import WeakLabels
from delta_core.diffusion.sampler import sample_ipndm
from delta_core.diffusion.schedules import sampling_sigmas

CPU, IMAGES = torch.device("cpu"), bars().train.images[:40]
PROBE = ["dataset=cifar10", "annotation=sym40", "method=probe", "profile=pretrained"]


class Counting:
    name, key, side, seen = "counting", "key", 8, 0

    def __call__(self, images):
        self.seen += len(images)
        return images.flatten(1).float()


def test_an_image_is_encoded_once_whatever_set_it_is_in(tmp_path):
    cache, encoder = FeatureCache(tmp_path, CPU), Counting()
    cache(encoder, ImageArray(IMAGES[:30]))
    shuffled = IMAGES[[39, 3, 3, 35, 0]]
    assert cache(encoder, ImageArray(shuffled)).tolist() == shuffled.reshape(5, -1).tolist()
    assert encoder.seen == 32


def test_an_interrupted_extraction_keeps_all_that_it_computed(tmp_path):
    def stop(stage, done, total):
        if done == 24:
            raise KeyboardInterrupt

    encoder, progress = Counting(), []
    with pytest.raises(KeyboardInterrupt):
        FeatureCache(tmp_path, CPU, stop)(encoder, ImageArray(IMAGES))
    features = FeatureCache(tmp_path, CPU, lambda *x: progress.append(x))(
        encoder, ImageArray(IMAGES)
    )
    assert features.tolist() == IMAGES.reshape(40, -1).tolist()
    assert (encoder.seen, progress) == (40, [("encoding", 32, 40), ("encoding", 40, 40)])


@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:-999] + b"\1" + x[-998:]])
def test_a_damaged_cache_file_is_computed_again(tmp_path, caplog, damage):
    cache, encoder = FeatureCache(tmp_path, CPU), Counting()
    first = cache(encoder, ImageArray(IMAGES))
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert torch.equal(cache(encoder, ImageArray(IMAGES)), first)
    assert "is damaged" in caplog.text


def test_the_default_models_are_pinned_with_no_network(cache):
    cell, _ = cell_and_site(*PROBE, "download=false", cache)
    name = "facebook/dinov2-small"
    assert cell.method.arguments["encoder"] == f"{name}@{COMMITS[name]}"
    assert cell.overrides == {}
    assert cell_and_site(*PROBE, "steps=5", cache)[0].training_id == cell.training_id


def test_a_folder_enters_the_id_by_its_content(tmp_path):
    def training_id(folder):
        cache = f"cache_dir={tmp_path}"  # the shared one would point other tests at these folders
        return cell_and_site(*PROBE, f"method.encoder={folder}", cache)[0].training_id

    first = save_encoder(tmp_path / "first")
    assert training_id(first) == training_id(shutil.copytree(first, tmp_path / "Modèle (1)"))
    assert training_id(first) != training_id(save_encoder(tmp_path / "other", seed=1))
    pinned = pin(str(first), tmp_path)
    assert model_folder(pinned, tmp_path) == first
    save_encoder(first, seed=2)
    with pytest.raises(UnavailableError, match="has moved or changed"):
        model_folder(pinned, tmp_path)


def test_a_missing_model_says_what_to_fetch(tmp_path):
    with pytest.raises(UnavailableError, match=r"(?s)is not here.*hf download local/absent"):
        pin("local/absent", tmp_path, download=False)
    with pytest.raises(UserError, match="is not a folder"):
        pin(str(tmp_path / "absent"), tmp_path)
    with pytest.raises(UserError, match=r"lacks config\.json"):
        pin(str(tmp_path), tmp_path)


def test_broken_weights_and_the_wrong_kind_of_model_are_named(tmp_path):
    encoder = ModelFiles(save_encoder(tmp_path / "encoder"), "mine")
    with pytest.raises(ValueError, match="mine is not an unconditional diffusers"):
        FrozenUNet(encoder)
    with pytest.raises(ValueError, match="mine is not a transformers model"):
        ImageEncoder(ModelFiles(save_generator(tmp_path / "generator"), "mine"), 8)
    (encoder.folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="cannot load mine"):
        FeatureCache(tmp_path, CPU)(ImageEncoder(encoder, 8), ImageArray(IMAGES))


@pytest.mark.parametrize("predicts", ["epsilon", "v_prediction"])
def test_the_denoiser_is_the_schedulers_own_estimate(tmp_path, predicts):
    from diffusers import DDPMPipeline

    folder = save_generator(tmp_path, prediction_type=predicts, clip_sample=False)
    theirs, step = DDPMPipeline.from_pretrained(folder), 300
    kept, scaled = theirs.scheduler.alphas_cumprod[step], torch.randn(2, 1, 8, 8)
    output = theirs.unet(scaled, step).sample
    wanted = theirs.scheduler.step(output, step, scaled).pred_original_sample
    sigma = ((1 - kept) / kept).sqrt().expand(2)
    unet = FrozenUNet(ModelFiles(folder, "tiny"))
    denoised, features = unet.denoise(scaled / kept.sqrt(), sigma)
    torch.testing.assert_close(denoised, wanted, atol=1e-4, rtol=1e-4)
    assert torch.equal(unet.features(scaled / kept.sqrt(), sigma), features)


def test_an_images_noise_does_not_depend_on_its_batch(tmp_path):
    noised = NoisedFeatures(FrozenUNet(ModelFiles(save_generator(tmp_path), "tiny")), 2, 0.1, 10.0)
    whole, part = (noised(torch.from_numpy(x)) for x in (IMAGES[:6], IMAGES[4:6]))
    torch.testing.assert_close(whole[4:], part, atol=1e-4, rtol=1e-4)
    assert whole[..., 0].sign().sum(dim=1).tolist() == [0] * 6  # one level on each side of 1


def test_the_classes_denoisers_mix_back_to_the_unconditional_one(tmp_path):
    labels, settings = WeakLabels.clean(torch.arange(4), 4), GuidedSettings(guidance=1.0)
    files = ModelFiles(save_generator(tmp_path), "tiny")
    method = GuidedNaive(labels, settings, generator=files, image_shape=(1, 8, 8)).eval()
    method.head.output[-1].weight.data *= 10
    x, level = 0.1 * torch.randn(1, 1, 8, 8), torch.tensor([0.35])
    unconditional, features = method.unet.denoise(x, level)
    p = method.head(features, level.log()).softmax(dim=1)[0]
    each = sum(method.denoise(x.repeat(4, 1, 1, 1), 0.35, torch.arange(4)))
    assert (each - unconditional).abs().max() > 1e-3
    torch.testing.assert_close(torch.tensordot(p, each, 1), unconditional[0], atol=1e-5, rtol=0)
    later = method.head(
        method.unet.features(x + each - unconditional, level.expand(4)), level.log()
    )
    assert (later.softmax(dim=1).diagonal() > p).all()


def test_ipndm_carries_noise_to_a_gaussian_in_a_pass_a_step():
    levels = []

    def denoise(x, sigma):
        levels.append(sigma)
        return 0.3 + (x - 0.3) * 0.25 / (0.25 + sigma**2), torch.zeros_like(x)

    start = torch.linspace(-40, 40, 9, dtype=torch.double)
    exact = 0.3 + (start - 0.3) * 0.5 / np.hypot(0.5, 20)
    sigmas = sampling_sigmas(12, 0.02, 20.0)
    assert (
        sample_ipndm(denoise, start, sigmas) - exact
    ).abs().max() < 0.03  # Euler's steps miss by 0.16
    assert levels == sigmas[:-1].tolist()
