"""The posterior that a linear probe gives a generator to train on."""

import torch

from delta_core import WeakLabels, corruptions
from delta_core.labels.crossfit import ProbeSettings
from delta_core.labels.teacher import teach

TRUE = torch.arange(1000) % 5


def taught(labels, doubt_sets=True, find_strays=True):
    points = torch.randn(len(TRUE), 12) + 5 * torch.eye(12)[TRUE]
    return teach(points, labels, ProbeSettings(rounds=3), 0, doubt_sets, find_strays)


def test_a_set_that_lacks_the_true_class_is_overruled_only_if_sets_are_doubted():
    labels = corruptions.noisy_sets(TRUE, 5, seed=0)
    right = [(taught(labels, x).posterior.argmax(dim=1) == TRUE).float().mean() for x in (0, 1)]
    assert right[0] < 0.86 < 0.9 < right[1]


def test_images_whose_labels_are_drawn_by_lot_belong_to_no_class_and_all_others_do():
    noisy = corruptions.symmetric(TRUE.clamp(max=3), 4, seed=0, rate=0.2).mask.int().argmax(dim=1)
    labels = WeakLabels.noisy(torch.where(TRUE == 4, torch.randint(4, TRUE.shape), noisy), 4)
    belongs = taught(labels).belongs
    assert belongs[TRUE == 4].mean() < 0.2 < 0.98 < belongs[TRUE < 4].mean()
    assert taught(labels, find_strays=False).belongs.min() == 1
    assert taught(corruptions.symmetric(TRUE, 5, seed=0)).belongs.mean() > 0.98
