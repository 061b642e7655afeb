"""Whether synthetic images help, on clouds whose answer is known."""

import pytest
import torch

from benchmark.evaluation.usefulness import PLAIN, WEIGHTED, Labelled, _gain, usefulness


def cloud(sizes, shown=(0, 1, 2)):
    classes = torch.arange(3).repeat_interleave(torch.tensor(sizes))
    features = 3 * torch.eye(3, 60)[torch.tensor(shown)[classes]] + torch.randn(len(classes), 60)
    return Labelled(features, torch.eye(3)[classes]), classes


def test_true_images_help_and_those_of_another_class_harm():
    torch.manual_seed(0)
    real, (test, true) = cloud([200, 200, 3])[0], cloud([200] * 3)
    good, bad = (
        usefulness(real, cloud([0, 0, 197], shown)[0], test.features, true)
        for shown in ((0, 1, 2), (0, 1, 0))
    )
    assert good.recalls[PLAIN][2] < good.recalls[WEIGHTED][2]
    gain, low, high = good.gains[WEIGHTED]
    assert 0 < low < gain < high
    assert bad.gains[WEIGHTED][2] < 0


@pytest.mark.parametrize("rare", [1, 2, 5, 40])
def test_luck_seldom_counts_as_help_however_rare_a_class_is(rare):
    true, rng = torch.tensor([0] * 20 + [1] * rare), torch.Generator().manual_seed(0)
    differences = 100.0 * (2 * torch.randint(2, (1000, len(true)), generator=rng) - 1) * true
    assert sum(_gain(x, true)[1] > 0 for x in differences) <= 30
