"""Whether samples are copies of training images. In pixels, a mirrored copy is not found."""

import torch
from torch import Tensor

from delta_core.data.datasets import Images, in_parts, rows_at_once

MOST_SAMPLES = 1000
COPY_RATIO = 1 / 3
IMAGES_A_CALL = 2048
MOST_VALUES = 2**25  # Each side of a comparison has at most this many, in float64.


def memorisation(
    samples: Tensor, train: Images, held_out: Images, device: torch.device
) -> dict[str, float]:
    """A sample's ratio is its distance to the nearest training image, over that to a held-out one.

    A new image has a ratio near 1, or a little less since the training images are more.
    """
    most = rows_at_once(samples, MOST_SAMPLES, MOST_VALUES)
    samples = samples[:: -(-len(samples) // most)].to(device)
    # The least difference that counts keeps the ratio at 1 for an image that is in both sets.
    least = 1 if samples.dtype == torch.uint8 else 1e-4
    ratios = (_nearest(samples, train) + least) / (_nearest(samples, held_out) + least)
    return {
        "samples": len(samples),
        "median_ratio": round(float(ratios.median()), 4),
        "copies_percent": 100 * int((ratios < COPY_RATIO).sum()) / len(ratios),
    }


def _nearest(samples: Tensor, images: Images) -> Tensor:
    """Return Euclidean distances. In float64, the sums of squares of uint8 images are exact."""
    rows = samples.flatten(1).double()
    nearest = rows.new_full((len(rows),), torch.inf)
    for part in in_parts(images, IMAGES_A_CALL, MOST_VALUES):
        others = torch.as_tensor(part, device=rows.device).flatten(1).double()
        nearest = nearest.minimum(torch.cdist(rows, others).amin(dim=1))
    return nearest
