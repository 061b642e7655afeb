"""Training the helpers that a method needs before its own first step."""

from functools import partial

import torch
from torch import Tensor

from delta_core.labels import WeakLabels
from delta_core.methods.base import Method, Stage, Step
from delta_core.methods.encoders import FeatureMethod, encode
from delta_core.training.batches import Batches
from delta_core.training.stepping import train_step


def stage_batches(stage: Stage, images: Tensor, labels: WeakLabels, seed: int = 0) -> Batches:
    share = stage.labelled_share if stage.method.favours_labelled else 0.0
    apart = stage.method.labelled_apart
    return Batches(images, labels, stage.batch_size, seed, share, apart, stage.rows)


@torch.no_grad()
def finish_stage(method: Method, name: str, batches: Batches) -> None:
    helper = method.earlier_stages()[name].method
    helper.eval().zero_grad()
    method.after_stage(name, batches.everything())


def train_earlier_stages(method: Method, images: Tensor, labels: WeakLabels, seed: int = 0) -> None:
    """For a loop of your own: call this once, before the first `train_step`."""
    for name, stage in method.earlier_stages().items():
        batches, optimisers = stage_batches(stage, images, labels, seed), stage.method.optimisers()
        stage.method.train()
        if isinstance(stage.method, FeatureMethod):
            stage.method.fit(partial(encode, images=images), labels, seed)
        for index in range(stage.steps if optimisers else 0):
            train_step(stage.method, optimisers, batches.at(index), Step(index, stage.steps, seed))
        finish_stage(method, name, batches)
