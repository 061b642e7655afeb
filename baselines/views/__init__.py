"""Views: the random augmentations of the classifiers, with lengths that scale with the image.

- `plain` changes nothing.
- `crop` flips the image, and shifts it by up to an eighth of its side, reflecting at the border.
- `crop_black` is `crop` with a black border, and `crop_half` is `crop` with half the shift.
- `cutout` is `crop` with a black square of half the side.
- `autoaugment` is `cutout` with one of AutoAugment's sub-policies for CIFAR-10. It uses
  torchvision's 25, where the sources have a longer list.
- `randaugment` is `crop` with three of 14 operations at random strengths, and a grey square.
- `pico_weak` is a resized crop, a flip and colour jitter. `pico_strong` replaces the jitter with
  the operations and square of `randaugment`.

A whole batch is treated at once on its device, with independent draws for each image, whereas
torchvision's and kornia's policies draw once a batch. The draws come from a CPU generator, so they
are the same on any device, and a GPU is never asked which images to treat.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from baselines.views import geometry, policies
from delta_core.support.devices import autocasting

Transform = Callable[[Tensor, torch.Generator], Tensor]  # Its images are in [0, 1].

_CROP: list[Transform] = [geometry.flip, geometry.padded_crop]
_RESIZED_CROP: list[Transform] = [geometry.resized_crop, geometry.flip]
VIEWS: dict[str, list[Transform]] = {
    "plain": [],
    "crop": _CROP,
    "crop_half": [geometry.flip, partial(geometry.padded_crop, share_of_side=1 / 16)],
    "crop_black": [geometry.flip, partial(geometry.padded_crop, reflect=False)],
    "cutout": [*_CROP, geometry.cutout],
    "autoaugment": [*_CROP, geometry.cutout, policies.autoaugment],
    "randaugment": [*_CROP, policies.randaugment, geometry.grey_cutout],
    "pico_weak": [*_RESIZED_CROP, policies.colour_jitter],
    "pico_strong": [*_RESIZED_CROP, policies.randaugment, geometry.grey_cutout],
}


def view(name: str, images: Tensor, rng: torch.Generator) -> Tensor:
    """Apply one of `VIEWS` to each image. The input and the output are in [-1, 1]."""
    if not VIEWS[name]:
        return images
    with autocasting(images.device, None):
        images = (images + 1) / 2
        for transform in VIEWS[name]:
            images = transform(images, rng)
    return 2 * images - 1
