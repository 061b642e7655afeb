"""Networks and data so small that a loop over the images can follow a method step by step."""

import torch
from torch import nn

from delta_core import Batch, Batches, Step, WeakLabels, corruptions, train_step

CLASSES, IMAGES = 4, 24
P = torch.tensor([[0.5, 0.2, 0.2, 0.1]])  # the worked examples' prediction, and their set
SET = torch.tensor([[False, True, False, True]])


class Constant(nn.Module):
    def __init__(self, probabilities):
        super().__init__()
        self.logits = nn.Parameter(probabilities.log())

    def forward(self, images):
        return self.logits.expand(len(images), -1)


class Shallow(nn.Module):
    """No batch norm, so that an image's output does not depend on its batch."""

    def __init__(self, sharpness=6.0):
        super().__init__()
        self.body, self.head = nn.Linear(64, 8), nn.Linear(8, CLASSES)
        self.head.weight.data *= sharpness

    def features(self, images):
        return self.body(images.flatten(1)).tanh()

    def forward(self, images):
        return self.head(self.features(images))


def make(method_class, labels, network=None, **settings):
    return method_class(network or Shallow(), labels, method_class.Settings(**settings))


def one_image(labels):
    return Batch(torch.zeros(1, 1, 8, 8), labels, torch.tensor([0]))


def weak_labels(kind):
    true = torch.arange(IMAGES) % CLASSES
    if kind == "semi":
        return corruptions.few_labels(true, CLASSES, 0, rate=0.34)
    corrupt = corruptions.symmetric if kind == "noisy" else corruptions.random_sets
    return corrupt(true, CLASSES, 0)


def steps_of(method, labels, total, batch_size=8, labelled_share=0.25):
    """Yields (batch, step, take): the caller works out its own answer, then calls `take()`."""
    images = 2 * torch.rand(IMAGES, 1, 8, 8) - 1
    batches = Batches(images, labels, batch_size, 0, labelled_share, method.labelled_apart)
    optimisers = method.optimisers()
    for index in range(total):
        batch, step = batches.at(index), Step(index, total)
        yield batch, step, lambda b=batch, s=step: train_step(method, optimisers, b, s)


def norm(values):
    return values / values.sum()


def ce(target, p):
    return -(target * p.log()).sum()


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def one_hot(index):
    return torch.eye(CLASSES)[index]


def close(ours, theirs):
    ours, theirs = (torch.as_tensor(x).detach().float() for x in (ours, theirs))
    torch.testing.assert_close(ours, theirs, rtol=2e-4, atol=2e-5)


def candidates(mask=SET):
    return WeakLabels.candidates(mask)
