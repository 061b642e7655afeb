"""Features of real images, computed once for all the cells that are scored against them."""

from pathlib import Path

import torch

from benchmark.datasets.image_set import Split
from benchmark.metrics.extractor import Extractor, Features
from benchmark.planning.cell import EVALUATION_VERSION, Component, settings_id
from benchmark.tensor_cache import cached_tensors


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
