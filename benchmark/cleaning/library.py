"""Cleaned labels in one call, by the method of `delta-bench relabel`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from baselines.pretrained.probe import Probe, ProbeSettings
from benchmark.config.hub import model_folder, pin, short_name
from benchmark.config.settings import home_expanded
from benchmark.training.runtime import AUTOCAST, chosen_precision
from delta_core.data.images import ValueRange, prepare
from delta_core.labels.given import as_weak_labels
from delta_core.methods.encoders import Encoder, encode
from delta_core.support.devices import autocasting
from delta_core.training.fitting import images_of


@dataclass(frozen=True)
class CleanedLabels:
    """A row for each image, in the order that they were given."""

    class_names: tuple[str, ...]
    classes: Tensor
    """The index of the likeliest class, given the image and its label."""
    posterior: Tensor
    """N x C probabilities, whose largest is the confidence in that class."""
    suspects: Tensor
    """The rows whose label lacks that class, with the likeliest mistakes first."""
    warning: str | None
    """If this is set, the classifier was too weak to overrule any label."""

    @property
    def names(self) -> list[str]:
        return [self.class_names[index] for index in self.classes.tolist()]


class _GivenFeatures:
    """Stands in for the encoder that has computed them."""

    name, key, side = "a classifier on these features", "", 0

    def __call__(self, images: Tensor) -> Tensor:
        raise NotImplementedError


def clean_labels(
    data: Any,
    labels: Any = None,
    *,
    class_names: Sequence[str] | None = None,
    encoder: str = "facebook/dinov2-small",
    device: torch.device | str = "cpu",
    precision: str = "auto",
    trusted: bool = False,
    value_range: ValueRange | None = None,
    seed: int = 0,
    **settings: Any,
) -> CleanedLabels:
    """Each image's likeliest class, from its features and its weak label.

    `data` is an N x D array of features, or images, which `encoder` then turns into features. The
    images and `labels` are written as for `delta_core.fit`. `settings` are the probe's.
    `precision` is the encoder's: float32, bfloat16, or auto for the second where `device` has it.
    """
    if precision not in ("auto", *AUTOCAST):
        raise ValueError(f"precision must be auto, float32 or bfloat16, not {precision!r}")
    chosen, found = ProbeSettings(**settings), list[Any]()
    is_features = isinstance(data, Tensor | np.ndarray) and data.ndim == 2
    if is_features:
        inputs = torch.as_tensor(data).detach().float()
    else:
        inputs = prepare(images_of(data, found), chosen.side, 3, value_range)
    if class_names is None:
        class_names = getattr(data, "classes", None)
    weak, names = as_weak_labels(found if labels is None else labels, class_names, trusted)
    if len(weak) != len(inputs):
        raise ValueError(f"got {len(inputs)} images and {len(weak)} labels")
    if is_features and not inputs.isfinite().all():
        raise ValueError("the features hold values that are not finite")

    network: Encoder = (
        _GivenFeatures() if is_features else ImageEncoder(_files(encoder), chosen.side)
    )
    probe, inputs = Probe(weak, chosen, encoder=network).to(device), inputs.to(device)
    probe.fit(
        lambda _: inputs if is_features else _features(network, inputs, precision), weak, seed
    )
    result = probe.relabelled(weak)
    posterior, suspects = result.posterior.cpu(), result.order[: int(result.flagged.sum())].cpu()
    return CleanedLabels(names, posterior.argmax(dim=1), posterior, suspects, result.warning)


def _features(network: Encoder, images: Tensor, precision: str) -> Tensor:
    with autocasting(images.device, AUTOCAST[chosen_precision(precision, images.device)]):
        return encode(network, images).float()


def _files(model: str) -> ModelFiles:
    pinned, folder = pin(str(model), None), home_expanded(str(model))
    return ModelFiles(folder if folder.is_dir() else model_folder(pinned, None), short_name(pinned))
