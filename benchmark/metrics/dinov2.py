"""DINOv2's class token (Oquab et al. 2023). It has no classifier, so it gives no IS."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmark.datasets.image_set import ImageSet
from benchmark.downloads import corrupt, file_digest
from benchmark.errors import UnavailableError, UserError
from benchmark.metrics.extractor import Features, Pretrained
from benchmark.planning.settings import Site

FILES = ("config.json", "model.safetensors")
PATCH_PIXELS = 14
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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
    try:
        from transformers import Dinov2Model
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        raise UserError(
            "extractor=dinov2 needs an optional package. In the checkout, run: "
            "pip install '.[dinov2]'"
        ) from error
    folder = site.dinov2_dir if site and site.dinov2_dir else _from_hub(model, site)
    for name in FILES:
        if not (folder / name).is_file():
            raise UnavailableError(f"{folder} lacks {name}.\nGet it from huggingface.co/{model}.")
    if file_digest(folder / FILES[1], "sha256") != sha256:
        raise corrupt(folder / FILES[1])
    disable_progress_bar()
    try:
        network: torch.nn.Module = Dinov2Model.from_pretrained(folder, use_safetensors=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"{folder / FILES[0]} is not {model}'s. Replace it.") from error
    network.to(device).eval()
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[:, :, None, None]

    def features(images: Tensor) -> Features:
        pixels = images.to(device) / 255
        pixels = functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True)
        return Features(network((pixels.clamp(0, 1) - mean) / std).pooler_output)

    return Pretrained(features, sha256)


def _from_hub(model: str, site: Site | None) -> Path:
    """Through Hugging Face's own cache. It is asked first, so that a job needs no network."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(model, name) for name in FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    fix = f"Put {' and '.join(FILES)} from there in a folder, and name it with dinov2_dir=DIR."
    if site and not site.download:
        raise UnavailableError(f"download=false, and huggingface.co/{model} is not here.\n{fix}")
    try:
        return Path(snapshot_download(model, allow_patterns=list(FILES)))
    except Exception as error:  # its HTTP library's errors have no common base
        why = type(error).__name__
        raise UnavailableError(f"cannot download huggingface.co/{model} ({why}).\n{fix}") from error
