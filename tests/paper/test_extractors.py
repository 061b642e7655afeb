import os
import shutil
import warnings
from unittest.mock import patch

import numpy as np
import official
import pytest
import torch
from cleanfid import features, fid, inception_pytorch, resize
from helpers import CONFIGS, cell_and_site
from PIL import Image

from benchmark.config.hub import COMMITS
from benchmark.datasets.loading import build_data
from benchmark.errors import UnavailableError, UserError
from benchmark.evaluation.extractors import build_extractor

CPU = torch.device("cpu")
PHOTOS = official.pictures(3, 3, (32, 32, 3), seed=0)[0]
IMAGES = torch.from_numpy(PHOTOS).permute(0, 3, 1, 2)


@pytest.fixture
def load(tmp_path, mirror):
    def load(*settings):
        base = ["dataset=bars", "annotation=clean", "method=edm", "resolution=8"]
        machine = [f"cache_dir={tmp_path / 'cache'}", f"mirror={mirror.url}"]
        cell, site = cell_and_site(*CONFIGS, *base, *machine, *settings)
        return build_extractor(cell, build_data(cell, site.data_dir), site.cache_dir, CPU, site)

    return load


@pytest.mark.parametrize("mode", ["legacy_tensorflow", "clean", "legacy_pytorch"])
def test_inceptions_features_are_clean_fids(load, inception, mirror, mode):
    shutil.copy(inception.ported if mode == "legacy_pytorch" else inception.nvidias, mirror.folder)
    filters = list(warnings.filters)
    ours = load("extractor=inception", f"extractor.mode={mode}", *inception.pins)(IMAGES)
    assert warnings.filters == filters

    wrapper = features.InceptionV3W

    def from_our_folder(path, download, resize_inside):
        return wrapper(inception.nvidias.parent, False, resize_inside)

    weights = torch.load(inception.ported)
    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(features, "InceptionV3W", from_our_folder),
        patch.object(inception_pytorch, "load_state_dict_from_url", return_value=weights),
    ):
        model = features.build_feature_extractor(mode, CPU, use_dataparallel=False)
        resized = np.stack([resize.build_resizer(mode)(photo) for photo in PHOTOS])
    theirs = fid.get_batch_features(
        torch.from_numpy(resized).permute(0, 3, 1, 2).float(), model, CPU
    )
    assert ours.vectors.shape == (3, 2048)
    assert ours.vectors.std(dim=0).mean() > 0.01
    torch.testing.assert_close(ours.vectors, torch.from_numpy(theirs), rtol=1e-3, atol=1e-3)
    without_bias = (ours.vectors @ inception.classes.T).softmax(1)
    torch.testing.assert_close(ours.logits.softmax(1), without_bias, rtol=1e-2, atol=1e-6)


def test_a_named_file_is_used_and_a_wrong_one_explained(load, inception, mirror, tmp_path):
    named = shutil.copy(inception.nvidias, tmp_path / "poids (1).pt")
    with pytest.raises(UserError, match="fails its checksum"):  # it is not NVIDIA's own
        load("extractor=inception", f"inception_file={named}")
    extractor = load("extractor=inception", f"inception_file={named}", *inception.pins)
    grey = IMAGES[:1, :1]
    assert torch.equal(extractor(grey).vectors, extractor(grey.repeat(1, 3, 1, 1)).vectors)
    with pytest.raises(UserError, match="is not the Inception network of mode legacy_tensorflow"):
        load(
            "extractor=inception",
            f"inception_file={inception.ported}",
            inception.pins[0].replace("pytorch", "nvidia"),
        )
    content = bytearray(named.read_bytes())
    content[len(content) // 2] ^= 1
    named.write_bytes(content)
    with pytest.raises(UserError, match="fails its checksum"):
        load("extractor=inception", f"inception_file={named}", *inception.pins)
    assert mirror.requests == []


def test_dinov2s_features_are_the_hubs(load, tmp_path):
    from transformers import AutoModel

    if not os.environ.get("DELTA_BENCH_TEST_DINOV2"):
        pytest.skip("set DELTA_BENCH_TEST_DINOV2=1 to download its 88 MB")
    ours = load("extractor=dinov2")(IMAGES)
    enlarged = [Image.fromarray(photo).resize((224, 224), Image.BICUBIC) for photo in PHOTOS]
    pixels = (np.stack(enlarged) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    name = "facebook/dinov2-small"  # a new cache has only the commit that was fetched above
    model = AutoModel.from_pretrained(name, revision=COMMITS[name], local_files_only=True)
    tokens = model(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).last_hidden_state
    similarity = torch.cosine_similarity(ours.vectors[:, None], tokens[:, 0], dim=2)
    assert similarity.diagonal().min() > 0.998 > similarity.triu(1).max()
    assert ours.logits is None
    with pytest.raises(UserError, match=r"model\.safetensors fails its checksum"):
        load("extractor=dinov2", "extractor.sha256=other", "download=false")


def test_dinov2_without_its_files(load, tmp_path):
    with pytest.raises(UnavailableError, match=r"lacks config\.json"):
        load("extractor=dinov2", f"dinov2_dir={tmp_path}")
    with pytest.raises(UnavailableError, match="dinov2_dir=DIR"):
        load("extractor=dinov2", "extractor.model=local/absent", "download=false")
