"""The Inception network of FID and IS (2015-12-05), in clean-fid's three modes."""

import pickle
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmark.config.site import Site
from benchmark.datasets.downloads import RemoteFile, obtain
from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError, unknown
from benchmark.evaluation.extractors import Features, Pretrained
from benchmark.support.files import file_digest

NVIDIA_URL = (
    "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/metrics/"
    "inception-2015-12-05.pt"
)
PYTORCH_URL = (
    "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/"
    "pt_inception-2015-12-05-6726825d.pth"
)
URLS = {"legacy_tensorflow": NVIDIA_URL, "clean": NVIDIA_URL, "legacy_pytorch": PYTORCH_URL}
Network: TypeAlias = Callable[[Tensor], Features]  # It gets float images in [0, 255].


def weights_file(
    cache_dir: Path,
    site: Site | None,
    mode: str,
    pytorch_sha256_prefix: str,
    nvidia_sha256_prefix: str,
) -> Path:
    """Find or fetch the file, and check it."""
    if mode not in URLS:
        raise unknown("extractor.mode", mode, URLS)
    ported = mode == "legacy_pytorch"
    prefix = str((pytorch_sha256_prefix or "") if ported else nvidia_sha256_prefix)

    def is_sound(path: Path) -> bool:
        return file_digest(path, "sha256").startswith(prefix)

    file = RemoteFile(URLS[mode], is_sound, ", or name it with inception_file=PATH")
    if site and site.inception_file:
        return file.checked(site.inception_file)
    return obtain(file, [cache_dir / "weights", Path(torch.hub.get_dir(), "checkpoints")], site)


def load_inception(
    data: ImageSet,
    cache_dir: Path,
    device: torch.device,
    mode: str,
    pytorch_sha256_prefix: str,
    nvidia_sha256_prefix: str,
    *,
    site: Site | None = None,
) -> Pretrained:
    ported = mode == "legacy_pytorch"
    path = weights_file(cache_dir, site, mode, pytorch_sha256_prefix, nvidia_sha256_prefix)

    # clean-fid calls functions that torch has deprecated, and one of its own mutes all warnings.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from cleanfid.resize import build_resizer

        resize = build_resizer(mode)
        try:
            network = _ported(path, device) if ported else _nvidias(path, device, mode)
            extractor = Pretrained(_resizing(network, resize, device), file_digest(path, "sha256"))
            # A file that loads but cannot run must fail now, and not after the training.
            extractor(torch.from_numpy(data.train.images[:1]))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, AttributeError, pickle.UnpicklingError) as error:
            why = str(error).strip().partition("\n")[0]
            raise UserError(
                f"{path} is not the Inception network of mode {mode} ({why}).\nGet {URLS[mode]}."
            ) from error
    return extractor


def _nvidias(path: Path, device: torch.device, mode: str) -> Network:
    from cleanfid.inception_torchscript import InceptionV3W

    # clean-fid takes a folder and knows one file name. Windows may not allow a link.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(path, Path(folder, NVIDIA_URL.rpartition("/")[2]))
        model = InceptionV3W(folder, download=False, resize_inside=mode == "legacy_tensorflow")
    model.to(device).eval()

    def network(images: Tensor) -> Features:
        # TorchScript would rewrite the network after its first calls, which changes the last bits.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            # The original IS leaves out the last layer's bias. This call gives probabilities.
            return Features(model(images), model.base(images, no_output_bias=True).log())

    return network


def _ported(path: Path, device: torch.device) -> Network:
    from cleanfid import inception_pytorch

    weights = torch.load(path, map_location="cpu", weights_only=True)
    # Its builder has no way to be given weights, and would download them unchecked.
    with patch.object(inception_pytorch, "load_state_dict_from_url", return_value=weights):
        model = inception_pytorch.fid_inception_v3().to(device).eval()
    classes, model.fc = model.fc.weight, torch.nn.Identity()

    def network(images: Tensor) -> Features:
        vectors = model(2 * (images / 255) - 1)
        return Features(vectors, vectors @ classes.T)

    return network


def _resizing(network: Network, resize: Callable[..., np.ndarray], device: torch.device) -> Network:
    def resized(images: Tensor) -> Features:
        pixels = np.stack([resize(image) for image in images.permute(0, 2, 3, 1).numpy()])
        return network(torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2).contiguous().float())

    return resized
