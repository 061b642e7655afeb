"""Whether synthetic images help, on clouds whose answer is known."""

import torch

from benchmark.evaluation.usefulness import PLAIN, WEIGHTED, Labelled, usefulness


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
