import math

import pytest
import torch

from delta_core.diffusion.augmentation import augment, describe, draw_augmentation
from delta_core.support.seeding import stream

Y, X = torch.meshgrid(torch.arange(32.0) - 15.5, torch.arange(32.0) - 15.5, indexing="ij")


def blob(x, y, width=2.0, height=2.0):
    return (-((X - x) / width).square() / 2 - ((Y - y) / height).square() / 2).exp()[None, None]


def vector(**entries):
    names = ["mirror", "flip", "scale", "turn", "stretch", "axis", "x", "y"]
    return torch.tensor([[float(entries.get(name, 0)) for name in names]])


def test_zeros_change_nothing_and_flips_blur_nothing():
    images = torch.randn(1, 3, 12, 20)
    for entries, wanted in [
        ({}, images),
        ({"mirror": 1}, images.flip(3)),
        ({"flip": 1}, images.flip(2)),
    ]:
        torch.testing.assert_close(augment(images, vector(**entries)), wanted, atol=1e-4, rtol=0)


def test_a_shift_by_whole_pixels_is_exact_and_reflects_at_the_edge():
    images = torch.randn(1, 2, 16, 32)
    wanted = torch.nn.functional.pad(images, (4, 0, 0, 2), mode="reflect")[..., 2:, :32]
    torch.testing.assert_close(augment(images, vector(x=1, y=-1)), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("entries", "wanted"),
    [
        ({"scale": 5}, blob(8, 0, 4, 4)),
        ({"turn": math.pi / 2}, blob(0, 4)),
        ({"stretch": 2.5}, blob(4 * 2**0.5, 0, 2 * 2**0.5, 2**0.5)),
        ({"stretch": -2.5}, blob(4 / 2**0.5, 0, 2**0.5, 2 * 2**0.5)),
        ({"stretch": 2.5, "axis": math.pi / 2}, blob(4 / 2**0.5, 0, 2**0.5, 2 * 2**0.5)),
        ({"mirror": 1, "turn": math.pi / 2, "x": 1}, blob(4, -4)),  # in that order
    ],
)
def test_each_transform_moves_a_blob_where_it_should(entries, wanted):
    assert (augment(blob(4, 0), vector(**entries)) - wanted).abs().max() < 0.06


def test_how_often_each_transform_is_drawn():
    drawn = describe(draw_augmentation(40_000, 0.12, stream(0)))
    shares = [0.5, 0.06, 0.12, 0.12, 0.12, 0.12, 0.06, 0.12, 0.12]
    assert (drawn != 0).float().mean(0).tolist() == pytest.approx(shares, abs=0.008)
    assert ((drawn[:, 3] + 1).hypot(drawn[:, 4]) - 1).abs().max() < 1e-6
    assert drawn[:, 2].std() == pytest.approx(math.sqrt(0.12), rel=0.05)
