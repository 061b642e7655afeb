"""DINOv2's class token (Oquab et al. 2023). It has no classifier, so it gives no IS."""

from pathlib import Path

import torch
from torch import Tensor

from baselines.pretrained.encoder import IMAGENET, ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.config.hub import COMMITS, snapshot
from benchmark.datasets.features import encoded
from benchmark.datasets.image_set import ImageSet
from benchmark.downloads import corrupt, file_digest
from benchmark.errors import UnavailableError, UserError
from benchmark.metrics.extractor import Features, Pretrained
from benchmark.planning.settings import Site

FILES = ("config.json", "model.safetensors")
PATCH_PIXELS = 14
IMAGENET_MEAN, IMAGENET_STD = IMAGENET.values()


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
