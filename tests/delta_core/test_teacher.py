"""The posterior that a linear probe gives a generator to train on."""

import torch

from delta_core import WeakLabels, corruptions
from delta_core.labels.teacher import TeacherSettings, teach

TRUE = torch.arange(1000) % 5


def taught(labels, **settings):
    points = torch.randn(len(TRUE), 12) + 5 * torch.eye(12)[TRUE]
    return teach(points, labels, TeacherSettings(rounds=3, **settings), 0)


def test_a_set_that_lacks_the_true_class_is_overruled_only_if_sets_are_doubted():
    labels = corruptions.noisy_sets(TRUE, 5, seed=0)
    found = [taught(labels, doubt_sets=x).posterior.argmax(dim=1) for x in (False, True)]
    right = [(classes == TRUE).float().mean() for classes in found]
    assert right[0] < 0.86 < 0.9 < right[1]


def test_images_whose_labels_are_drawn_by_lot_belong_to_no_class_and_all_others_do():
    noisy = corruptions.symmetric(TRUE.clamp(max=3), 4, seed=0, rate=0.2).mask.int().argmax(dim=1)
    labels = WeakLabels.noisy(torch.where(TRUE == 4, torch.randint(4, TRUE.shape), noisy), 4)
    belongs = taught(labels).belongs
    assert belongs[TRUE == 4].mean() < 0.2 < 0.98 < belongs[TRUE < 4].mean()
    assert taught(labels, find_strays=False).belongs.min() == 1
    assert taught(corruptions.symmetric(TRUE, 5, seed=0)).belongs.mean() > 0.98


def test_a_rare_class_among_candidate_sets_is_found_by_asking_its_neighbours():
    true = torch.arange(5).repeat_interleave(torch.tensor([600, 300, 100, 30, 6]))
    # The rare class looks like the commonest, as trucks look like cars.
    centres = 5 * torch.eye(12)[:5]
    centres[4] = 0.8 * (centres[4] + centres[0])
    found = {True: 0, False: 0}
    for seed in range(4):
        points = torch.randn(len(true), 12) + centres[true]
        labels = corruptions.random_sets(true, 5, seed, rate=0.5)
        for asks in found:
            teaching = teach(points, labels, TeacherSettings(ask_neighbours=asks), seed)
            found[asks] += int((teaching.posterior.argmax(dim=1)[true == 4] == 4).sum())
    assert found[False] < 16 < 20 < found[True]  # There are 24 of them.
