"""Whether samples are copies of training images. It compares pixels, so it misses mirrored ones."""

import torch
from torch import Tensor

MOST_SAMPLES = 1000
COPY_RATIO = 1 / 3
IMAGES_A_CALL = 2048


def memorisation(
    samples: Tensor, train: Tensor, held_out: Tensor, device: torch.device
) -> dict[str, float]:
    """A sample's ratio is its distance to the nearest training image, over that to a held-out one.

    A new image has a ratio near 1, or a little less since the training images are more.
    """
    samples = samples[:: -(-len(samples) // MOST_SAMPLES)].to(device)
    # One grey level more keeps the ratio at 1 for an image that is in both sets.
    ratios = (_nearest(samples, train) + 1) / (_nearest(samples, held_out) + 1)
    return {
        "samples": len(samples),
        "median_ratio": round(float(ratios.median()), 4),
        "copies_percent": 100 * int((ratios < COPY_RATIO).sum()) / len(ratios),
    }


def _nearest(samples: Tensor, images: Tensor) -> Tensor:
    """Euclidean distances of uint8 images. In float64 their sums of squares are exact."""
    rows = samples.flatten(1).double()
    parts = (part.to(rows.device).flatten(1).double() for part in images.split(IMAGES_A_CALL))
    return torch.stack([torch.cdist(rows, part).amin(dim=1) for part in parts]).amin(dim=0)
