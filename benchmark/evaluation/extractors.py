"""Feature extractors: what the metrics need from one, DINOv2, and the real images' features."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from baselines.pretrained.encoder import IMAGENET, ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.config.cell import EVALUATION_VERSION, Cell, Component, instantiate, settings_id
from benchmark.config.hub import COMMITS, snapshot
from benchmark.config.site import Site
from benchmark.datasets.cache import cached_tensors, encoded
from benchmark.datasets.downloads import corrupt
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.errors import UnavailableError, UserError
from benchmark.files import file_digest
from delta_core import Encoder

IMAGES_A_CALL = 50

FILES = ("config.json", "model.safetensors")
PATCH_PIXELS = 14
IMAGENET_MEAN, IMAGENET_STD = IMAGENET.values()


@dataclass(frozen=True)
class Features:
    vectors: Tensor  # N x D
    logits: Tensor | None = None  # N x classes; without them there is no Inception score


class Extractor(Protocol):
    """Built by a function (data, cache_dir, device, its settings), named in extractor/NAME.yaml."""

    @property
    def sha256(self) -> str:
        """Identifies the weights: scores from different ones cannot be compared."""

    def __call__(self, images: Tensor) -> Features:
        """Features on the CPU, for any number of uint8 images, N x channels x height x width."""


@dataclass(frozen=True)
class Pretrained:
    """An `Extractor` around a network for colour images. Grey ones are repeated to 3 channels."""

    network: Callable[[Tensor], Features]  # of a few uint8 images on the CPU
    sha256: str
    encoder: Encoder | None = None  # the same network, if real images' features are cached by it

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Features:
        vectors, logits = [], []
        for part in images.split(IMAGES_A_CALL):
            features = self.network(part.expand(-1, 3, -1, -1))
            # A copy: a view of the class token would keep every other token in memory.
            vectors.append(features.vectors.to("cpu", copy=True))
            if features.logits is not None:
                logits.append(features.logits.cpu())
        return Features(torch.cat(vectors), torch.cat(logits) if logits else None)


def no_extractor(*_: object) -> Extractor:
    """What `extractor=none` names. A cell that has it never asks for features."""
    raise UserError("extractor=none has no weights, and gives no features")


def load_dinov2(
    data: ImageSet,
    cache_dir: Path,
    device: torch.device,
    model: str,
    sha256: str,
    side: int,
    *,
    site: Site | None = None,
) -> Pretrained:
    """Whole images are enlarged to `side`, with no crop. `sha256` is model.safetensors'."""
    if side < PATCH_PIXELS or side % PATCH_PIXELS:
        raise UserError(f"extractor.side must be a multiple of {PATCH_PIXELS}, not {side}")
    if not (folder := site and site.dinov2_dir):
        fix = f"Put {' and '.join(FILES)} from there in a folder, and name it with dinov2_dir=DIR."
        folder = snapshot(model, COMMITS.get(model), not site or site.download, fix)
    for name in FILES:
        if not (folder / name).is_file():
            raise UnavailableError(f"{folder} lacks {name}.\nGet it from huggingface.co/{model}.")
    if file_digest(folder / FILES[1], "sha256") != sha256:
        raise corrupt(folder / FILES[1])
    encoder = ImageEncoder(ModelFiles(folder, model), side)

    def features(images: Tensor) -> Features:
        return Features(encoded(encoder, images.to(device)))

    return Pretrained(features, sha256, encoder)


def real_features(
    split: Split, extractor: Extractor, described: Component, device: torch.device, cache_dir: Path
) -> Features:
    """Keyed by the pixels and the weights, and not by a name that could come to mean others."""

    def compute() -> dict[str, torch.Tensor]:
        features = extractor(torch.from_numpy(split.images))
        return {"vectors": features.vectors}  # IS, which needs the logits, is of samples alone

    how = [EVALUATION_VERSION, described.settings(), extractor.sha256, device.type]
    path = cache_dir / "features" / f"{split.sha256()[:16]}-{settings_id(how)}.safetensors"
    return Features(cached_tensors(path, "the real images' features", compute)["vectors"])


def build_extractor(
    cell: Cell, data: ImageSet, cache_dir: Path, device: torch.device, site: Site | None = None
) -> Extractor:
    return instantiate("extractor", cell.extractor, data, cache_dir, device, site=site)
