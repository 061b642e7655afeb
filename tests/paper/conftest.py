"""Inception's two weight files, with its real architecture and random weights."""

import hashlib
import warnings
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from cleanfid import inception_pytorch
from torch import nn
from torch.nn import functional

from benchmark.evaluation.inception import NVIDIA_URL, PYTORCH_URL


class LikeNvidias(nn.Module):
    """The part of that TorchScript file's interface which clean-fid and StyleGAN's IS use."""

    def __init__(self, layers, output):
        super().__init__()
        self.layers, self.output = layers, output

    def forward(self, img, return_features: bool = False, no_output_bias: bool = False):
        resized = functional.interpolate(img, [299, 299], mode="bilinear")
        features = self.layers((resized - 128) / 128)
        if return_features:
            return features
        logits = features @ self.output.weight.T if no_output_bias else self.output(features)
        return logits.softmax(dim=1)


@pytest.fixture(scope="session")
def inception(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inception")
    torch.manual_seed(0)
    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(inception_pytorch, "load_state_dict_from_url"),
        patch.object(nn.Module, "load_state_dict"),
    ):
        network = inception_pytorch.fid_inception_v3().eval()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)  # or all images get the same features
        nn.init.normal_(network.fc.bias)
        ported, nvidias = (folder / url.rpartition("/")[2] for url in (PYTORCH_URL, NVIDIA_URL))
        torch.save(network.state_dict(), ported)
        output, network.fc = network.fc, nn.Identity()
        layers = torch.jit.trace(network, torch.zeros(1, 3, 299, 299), check_trace=False)
        torch.jit.script(LikeNvidias(layers, output)).save(nvidias)
    ours, theirs = (hashlib.sha256(x.read_bytes()).hexdigest()[:8] for x in (ported, nvidias))
    pins = [
        f"extractor.pytorch_sha256_prefix='{ours}'",
        f"extractor.nvidia_sha256_prefix='{theirs}'",
    ]
    classes = output.weight.detach()
    return SimpleNamespace(ported=ported, nvidias=nvidias, pins=pins, classes=classes)
