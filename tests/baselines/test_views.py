"""The batched views, against Pillow and torchvision one image at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as vision
from torchvision.transforms.autoaugment import AutoAugment

from baselines.views import VIEWS, geometry, policies, view
from delta_core.support.seeding import stream

SIDE = 16


def affine(picture, *matrix):
    return picture.transform(picture.size, Image.Transform.AFFINE, matrix)


PILLOW = {
    "Identity": lambda x, _: x,
    "AutoContrast": lambda x, _: ImageOps.autocontrast(x),
    "Equalize": lambda x, _: ImageOps.equalize(x),
    "Brightness": lambda x, v: ImageEnhance.Brightness(x).enhance(v),
    "Color": lambda x, v: ImageEnhance.Color(x).enhance(v),
    "Contrast": lambda x, v: ImageEnhance.Contrast(x).enhance(v),
    "Sharpness": lambda x, v: ImageEnhance.Sharpness(x).enhance(v),
    "Posterize": lambda x, v: ImageOps.posterize(x, int(v)),
    "Solarize": lambda x, v: ImageOps.solarize(x, 255 * v),
    "Rotate": lambda x, v: x.rotate(v),
    "ShearX": lambda x, v: affine(x, 1, v, 0, 0, 1, 0),
    "ShearY": lambda x, v: affine(x, 1, 0, 0, v, 1, 0),
    "TranslateX": lambda x, v: affine(x, 1, 0, v * x.width, 0, 1, 0),
    "TranslateY": lambda x, v: affine(x, 1, 0, 0, 0, 1, v * x.height),
}


@pytest.mark.parametrize("channels", [1, 3])
def test_each_image_of_a_batch_gets_its_own_operation_as_pillow_does_it(channels):
    names = list(policies.RANDAUGMENT)
    assert set(names) == set(PILLOW)
    pixels = torch.randint(30, 200, (4 * len(names), channels, 32, 32), dtype=torch.uint8)
    chosen = torch.randperm(len(pixels)) % len(names)
    low, high = torch.tensor(list(policies.RANDAUGMENT.values()))[chosen].T
    strengths = low + (high - low) * torch.rand(len(pixels))
    ours = 255 * policies.apply_each(pixels / 255, names, chosen, strengths)
    for image, result, number, strength in zip(pixels, ours, chosen, strengths, strict=True):
        theirs = PILLOW[names[number]](vision.to_pil_image(image), strength.item())
        wrong = (vision.pil_to_tensor(theirs) - result).abs() > 2  # Pillow rounds twice
        assert wrong.float().mean() < 0.005, names[number]


def test_hue_is_torchvisions():
    images, turns = torch.rand(6, 3, 8, 8), torch.linspace(-0.5, 0.5, 6)
    images[0] = 0.5
    ours = policies.apply_each(images, ["Hue"], torch.zeros(6, dtype=torch.long), turns)
    theirs = [vision.adjust_hue(x, turn.item()) for x, turn in zip(images, turns, strict=True)]
    torch.testing.assert_close(ours, torch.stack(theirs), atol=1e-5, rtol=0)


def test_autoaugments_policies_and_strengths_are_torchvisions():
    theirs = AutoAugment(policies.AutoAugmentPolicy.CIFAR10)
    space, names = theirs._augmentation_space(10, (331, 331)), list(policies.AUTOAUGMENT)
    operations = [operation for policy in theirs.policies for operation in policy]
    rows = policies._cifar_policies().flatten(0, 1).tolist()
    for (name, chance, level), row in zip(operations, rows, strict=True):
        number, probability, origin, change, signed = row
        assert (names[int(number)], bool(signed)) == (name, space[name][1])
        assert probability == pytest.approx(chance)
        if level is not None:
            ours = {
                "Posterize": int(origin + change),
                "Solarize": 255 * (origin + change),
                **dict.fromkeys(["TranslateX", "TranslateY"], 331 * change),
            }
            assert ours.get(name, change) == pytest.approx(space[name][0][level].item(), abs=1e-3)


@pytest.mark.parametrize(("name", "mode"), [("crop", "reflect"), ("crop_black", "constant")])
def test_a_crop_is_any_of_the_flips_and_shifts_and_nothing_else(name, mode):
    image, seen = torch.rand(SIDE, SIDE), set()
    padded = np.pad(image.numpy(), 2, mode)
    crops = [padded[y : y + SIDE, x : x + SIDE] for y in range(5) for x in range(5)]
    crops = torch.tensor(np.array([*crops, *(crop[:, ::-1] for crop in crops)]))
    for one in view(name, (2 * image - 1).expand(600, 1, -1, -1), stream(0)):
        error, which = ((one + 1) / 2 - crops).abs().amax(dim=(1, 2)).min(dim=0)
        assert error < 1e-6
        seen.add(int(which))
    assert len(seen) == 50


def test_cutout_covers_a_square_of_half_the_side_clipped_at_the_border():
    covered = geometry.cutout(torch.ones(500, 1, 32, 32), stream(0))[:, 0] == 0
    heights, widths = covered.any(dim=2).sum(dim=1), covered.any(dim=1).sum(dim=1)
    assert torch.equal(covered.sum(dim=(1, 2)), heights * widths)
    assert set(heights.tolist()) == set(widths.tolist()) == set(range(8, 17))


def test_resized_crops_have_torchvisions_sizes():
    ramp = torch.arange(64.0).expand(64, 64)
    crops = geometry.resized_crop(torch.stack([ramp, ramp.T]).expand(2000, -1, -1, -1), stream(0))
    ours = (crops[:, 0, 32, 32] - crops[:, 0, 32, 31]) * (crops[:, 1, 32, 0] - crops[:, 1, 31, 0])
    boxes = [RandomResizedCrop.get_params(ramp, [0.2, 1], [3 / 4, 4 / 3]) for _ in range(2000)]
    theirs = torch.tensor([height * width / 64**2 for _, _, height, width in boxes])
    shares = torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95])
    torch.testing.assert_close(ours.quantile(shares), theirs.quantile(shares), atol=0.03, rtol=0)


@pytest.mark.parametrize("name", [name for name in VIEWS if name != "plain"])
def test_draws_are_independent_for_each_image_and_follow_the_generator_alone(name):
    images = (2 * torch.rand(1, 3, 64, 64) - 1).repeat(32, 1, 1, 1)
    original, first = images.clone(), view(name, images, stream(0))
    assert len(first.unique(dim=0)) >= 24
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(view(name, images, stream(0)), first)
    assert not torch.equal(view(name, images, stream(1)), first)
    assert torch.equal(images, original)


@settings(max_examples=40)
@given(
    st.sampled_from(list(VIEWS)),
    st.integers(1, 20),
    st.sampled_from([1, 3]),
    st.integers(4, 20),
    st.sampled_from([0.0, 1.0]),
    st.integers(0, 99),
)
def test_any_batch_keeps_its_shape_and_range(name, count, channels, side, contrast, seed):
    images = contrast * (2 * torch.rand(count, channels, side, side, generator=stream(seed)) - 1)
    result = view(name, images, stream(seed))
    assert (result.shape, result.dtype) == (images.shape, images.dtype)
    assert result.abs().max() <= 1 + 1e-5
