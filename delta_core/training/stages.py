"""Training the helpers that a method needs before its own first step."""

from functools import partial

import torch

from delta_core.data.datasets import Images
from delta_core.labels import WeakLabels
from delta_core.methods.base import Method, Stage, Step
from delta_core.methods.encoders import encode
from delta_core.training.batches import Batches
from delta_core.training.stepping import train_step


def stage_batches(
    stage: Stage,
    images: Images,
    labels: WeakLabels,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Batches:
    share = stage.labelled_share if stage.method.favours_labelled else 0.0
    apart = stage.method.labelled_apart
    return Batches(images, labels, stage.batch_size, seed, share, apart, stage.rows, device)


@torch.no_grad()
def finish_stage(method: Method, name: str, batches: Batches) -> None:
    helper = method.earlier_stages()[name].method
    helper.eval().zero_grad()
    method.after_stage(name, batches.everything())


def train_earlier_stages(
    method: Method,
    images: Images,
    labels: WeakLabels,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> None:
    """Call this once before the first `train_step` of your own loop. See `Batches` for `device`."""
    for name, stage in method.earlier_stages().items():
        helper, batches = stage.method.train(), stage_batches(stage, images, labels, seed, device)
        features_of = partial(encode, images=batches.images, device=batches.device)
        helper.before_training(features_of, labels, seed)
        helper.fit_inputs(batches.everything(), batches.labels, seed)
        optimisers = helper.optimisers()
        for index in range(stage.steps if optimisers else 0):
            train_step(helper, optimisers, batches.at(index), Step(index, stage.steps, seed))
        finish_stage(method, name, batches)
