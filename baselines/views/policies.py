"""Policies that draw their operations and strengths for each image."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torchvision.transforms import AutoAugment, AutoAugmentPolicy
from torchvision.transforms.v2 import functional as vision

from baselines.views import colour, geometry
from delta_core.support.devices import to_device

# By the names in torchvision's policies. Each takes a strength for each image.
MOVES: dict[str, Callable[[Tensor], Tensor]] = {
    "Rotate": geometry.rotation,
    "ShearX": partial(geometry.shear, axis=0),
    "ShearY": partial(geometry.shear, axis=1),
    "TranslateX": partial(geometry.translation, axis=0),
    "TranslateY": partial(geometry.translation, axis=1),
}
RECOLOURINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "AutoContrast": lambda images, _: vision.autocontrast(images),
    "Equalize": lambda images, _: colour.equalize(images),
    "Invert": lambda images, _: 1 - images,
    "Grey": lambda images, _: colour.grey(images),
    "Brightness": colour.brightness,
    "Color": colour.saturation,
    "Contrast": colour.contrast,
    "Sharpness": colour.sharpness,
    "Posterize": colour.posterize,
    "Solarize": colour.solarize,
    "Hue": colour.hue,
}
_ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")
_SLIDES = ("ShearX", "ShearY", "TranslateX", "TranslateY")

# The ranges of each operation's strength.
RANDAUGMENT = {
    **dict.fromkeys(["Identity", "AutoContrast", "Equalize"], (0.0, 0.0)),
    **dict.fromkeys(_ENHANCEMENTS, (0.05, 0.95)),
    **dict.fromkeys(_SLIDES, (-0.3, 0.3)),
    "Rotate": (-30.0, 30.0),
    "Posterize": (4.0, 8.0),
    "Solarize": (0.0, 256 / 255),
}
JITTER = {**dict.fromkeys(["Brightness", "Contrast", "Color"], (0.6, 1.4)), "Hue": (-0.1, 0.1)}
# From no change at magnitude 0 to the most at 9. Moves and enhancements go either way.
AUTOAUGMENT = {
    **dict.fromkeys(["AutoContrast", "Equalize", "Invert"], (0.0, 0.0)),
    **dict.fromkeys(_ENHANCEMENTS, (1.0, 1.9)),
    **dict.fromkeys(["ShearX", "ShearY"], (0.0, 0.3)),
    **dict.fromkeys(["TranslateX", "TranslateY"], (0.0, 150 / 331)),
    "Rotate": (0.0, 30.0),
    "Posterize": (8.5, 4.5),  # The halves round it to whole bits.
    "Solarize": (1.0, 0.0),
}
SKIP = -1


def apply_each(
    images: Tensor, names: Sequence[str], chosen: Tensor, strengths: Tensor, fill: float = 0.0
) -> Tensor:
    """Image i gets the operation `names[chosen[i]]` at `strengths[i]`, or none if it has SKIP."""
    out, device, moved, matrices = images.clone(), images.device, [], []
    for number in chosen.unique().tolist():
        name, rows = "Identity" if number == SKIP else names[number], (chosen == number).nonzero()
        if name in MOVES:  # All moves are made in one warp, below.
            moved.append(rows[:, 0])
            matrices.append(MOVES[name](strengths[rows[:, 0]]))
        elif name != "Identity":
            strength = to_device(strengths[rows].to(images.dtype), device)[:, :, None, None]
            rows = to_device(rows[:, 0], device)
            out[rows] = RECOLOURINGS[name](images[rows], strength)
    if moved:
        rows = to_device(torch.cat(moved), device)
        out[rows] = geometry.warp(images[rows], torch.cat(matrices), fill)
    return out


def randaugment(images: Tensor, rng: torch.Generator) -> Tensor:
    """As in FixMatch, draw three of 14 operations with replacement, at uniform strengths."""
    for chosen in torch.randint(len(RANDAUGMENT), (3, len(images)), generator=rng):
        images = _at_uniform_strengths(images, RANDAUGMENT, chosen, rng)
    return images


def colour_jitter(images: Tensor, rng: torch.Generator) -> Tensor:
    """As in SimCLR, 80% of the images get four changes in any order, and then 20% turn grey."""
    jittered, greyed = torch.rand(2, len(images), generator=rng) < torch.tensor([[0.8], [0.2]])
    for chosen in torch.rand(len(JITTER), len(images), generator=rng).argsort(dim=0):
        images = _at_uniform_strengths(images, JITTER, chosen.where(jittered, SKIP), rng)
    return apply_each(images, ["Grey"], torch.where(greyed, 0, SKIP), torch.zeros(len(images)))


def autoaugment(images: Tensor, rng: torch.Generator) -> Tensor:
    """Apply one of AutoAugment's 25 CIFAR-10 sub-policies, each of which has two operations."""
    policies = _cifar_policies()
    drawn = policies[torch.randint(len(policies), (len(images),), generator=rng)]
    for number, probability, origin, change, signed in drawn.permute(1, 2, 0):
        happens, side = torch.rand(2, len(images), generator=rng)
        strengths = origin + torch.where(side < signed / 2, -change, change)
        chosen = number.long().where(happens < probability, SKIP)
        images = apply_each(images, list(AUTOAUGMENT), chosen, strengths, fill=128 / 255)
    return images


def _at_uniform_strengths(
    images: Tensor, ranges: dict[str, tuple[float, float]], chosen: Tensor, rng: torch.Generator
) -> Tensor:
    low, high = torch.tensor(list(ranges.values()))[chosen].T
    strengths = torch.lerp(low, high, torch.rand(len(images), generator=rng))
    return apply_each(images, list(ranges), chosen, strengths)


@cache
def _cifar_policies() -> Tensor:
    def row(name: str, probability: float, magnitude: int | None) -> list[float]:
        (origin, most), signed = AUTOAUGMENT[name], name in MOVES or name in _ENHANCEMENTS
        change = (most - origin) * (magnitude or 0) / 9
        return [list(AUTOAUGMENT).index(name), probability, origin, change, signed]

    policies = AutoAugment(AutoAugmentPolicy.CIFAR10).policies
    return torch.tensor([[row(*operation) for operation in policy] for policy in policies])
