"""The guide's head learns, and its gradient points to the wanted kind of image."""

import torch
from tiny_models import save_generator

from baselines.pretrained import feature_guide
from baselines.pretrained.feature_guide import FeatureGuide
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.unet import FrozenUNet, NoisedFeatures


def test_the_gradient_darkens_or_brightens_as_the_vector_asks(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_guide, "STEPS", 100)
    unet = FrozenUNet(ModelFiles(save_generator(tmp_path), "tiny"))
    guide = FeatureGuide(*unet.described(), dims=4)
    guide.unet.network.load_state_dict(unet.load().state_dict())
    torch.manual_seed(0)
    is_bright = torch.arange(200) % 2
    images = (40 + 170 * is_bright[:, None, None, None] + torch.randint(9, (200, 1, 8, 8))).byte()
    vectors = torch.eye(4)[is_bright] + 0.1 * torch.randn(200, 4)
    guide.fit(NoisedFeatures(unet, 2, 0.5, 2.0)(images), vectors, seed=0)

    x, sigma = torch.randn(32, 1, 8, 8), torch.ones(32)
    dark, bright = (guide(x, sigma, row.expand(32, -1), 0.3) for row in torch.eye(4)[:2])
    assert dark.mean() < 0 < bright.mean()
    assert not any(weights.requires_grad for weights in guide.parameters())
