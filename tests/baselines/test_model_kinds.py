"""Each kind of pretrained model is read as its own library reads it, or refused at the start."""

import json
import shutil

import huggingface_hub
import pytest
import torch
from their_features import assert_features_are_the_pipelines
from tiny_models import save_encoder, save_generator

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import UNetFiles
from benchmark.config.hub import snapshot
from benchmark.runs.migrations import has_other_features

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = SIZES | {"intermediate_size": 16, "vocab_size": 8}
VISION = SIZES | {"intermediate_size": 16, "image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
BOTH = {"vision_config": VISION, "text_config": TEXT}
# Each has a model, a processor and a configuration, and says whether the model pools.
KINDS = {
    "clip": ("CLIPModel", "CLIP", BOTH, True),
    "clip's half": ("CLIPVisionModel", "CLIP", VISION, True),
    "siglip": ("SiglipModel", "Siglip", BOTH, True),
    "convnext": ("ConvNextForImageClassification", "ConvNext", STAGES | {"num_stages": 2}, True),
    "resnet": ("ResNetModel", "ConvNext", STAGES, True),
    "vit": ("ViTModel", "ViT", VISION, True),
    "vit's classifier": ("ViTForImageClassification", "ViT", VISION, False),
    "mae": ("ViTMAEForPreTraining", "ViT", VISION | {"decoder_num_hidden_layers": 1}, False),
    "mobilevit, in BGR": ("MobileViTModel", "MobileViT", {"image_size": 32}, True),
}


def saved(folder, kind):
    import transformers

    model, processor, sizes, _ = KINDS[kind]
    model = getattr(transformers, model)
    model(model.config_class(**sizes)).save_pretrained(folder)
    getattr(transformers, f"{processor}ImageProcessor")().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_features_are_those_of_transformers_pipeline(tmp_path, kind):
    options = {"mask_ratio": 0.0} if kind == "mae" else {}
    assert_features_are_the_pipelines(saved(tmp_path, kind), 32, KINDS[kind][-1], **options)


def test_a_model_without_its_processor_is_refused_unless_it_is_dinov2(tmp_path):
    (saved(tmp_path / "vit", "vit") / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match=r"lacks preprocessor_config\.json"):
        ImageEncoder(ModelFiles(tmp_path / "vit", "mine"), 32)
    encoder = ImageEncoder(ModelFiles(save_encoder(tmp_path / "dinov2"), "mine"), 8)
    assert encoder(torch.zeros(1, 3, 8, 8)).shape == (1, 32)
    assert not has_other_features({}, encoder.architecture)
    assert has_other_features({}, "CLIPModel") > has_other_features({"encoder_version": 2}, "CLIP")


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("model_index.json", {"vqvae": ["diffusers", "VQModel"]}, "latents"),
        ("unet/config.json", {"in_channels": 4, "out_channels": 4}, "latents"),
        ("unet/config.json", {"out_channels": 2}, "variance"),
    ],
)
def test_a_generator_that_does_not_denoise_pixels_is_refused(tmp_path, file, change, said):
    path = save_generator(tmp_path) / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=said):
        UNetFiles(ModelFiles(tmp_path, "mine"))


@pytest.mark.parametrize(
    "lacking", ["scheduler/scheduler_config.json", "model_index.json", "preprocessor_config.json"]
)
def test_what_another_program_has_not_cached_is_fetched(tmp_path, monkeypatch, lacking):
    def download(name, local_files_only, **_):
        if not local_files_only:
            fetches.append(shutil.copy(whole / lacking, cached / lacking))
        return cached

    whole, fetches = tmp_path / "hub", []
    saved(whole, "vit") if lacking.startswith("pre") else save_generator(whole)
    (shutil.copytree(whole, cached := tmp_path / "cache") / lacking).unlink()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert not (snapshot("some/model", None, download=False) / lacking).exists()
    assert all((snapshot("some/model", None, True) / lacking).exists() for _ in range(2))
    assert len(fetches) == 1
