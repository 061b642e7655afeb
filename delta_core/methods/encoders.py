"""Methods on a frozen network, whose features are computed once and not in every step."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from delta_core.data.spaces import to_uint8
from delta_core.diffusion.inference import Inference
from delta_core.labels import WeakLabels
from delta_core.labels.relabelling import Relabelled
from delta_core.methods.base import Method

IMAGES_A_CALL = {"cpu": 8, "cuda": 64}  # a CPU is fastest while the activations stay in its cache


class Encoder(Protocol):
    """An image's features depend on that image alone, so they can be cached."""

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def key(self) -> str:
        """A hash of its weights and of every setting that changes the features."""

    @property
    def side(self) -> int:
        """In pixels. It resizes other images to this."""

    def __call__(self, images: Tensor) -> Tensor:
        """A row for each of a few uint8 images, on their device."""


FeaturesOf: TypeAlias = Callable[[Encoder], Tensor]  # a row for each training image


def encode(encoder: Encoder, images: Tensor) -> Tensor:
    """Any number of images, uint8 or in [-1, 1], with no cache."""
    parts = images.split(IMAGES_A_CALL.get(images.device.type, 8))
    return torch.cat([encoder(x if x.dtype == torch.uint8 else to_uint8(x)) for x in parts])


class FeatureMethod(Method):
    """It learns from a frozen network's features. That network is no part of its state dict."""

    encoder: Encoder  # whose features `predict_features` takes

    def fit(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        """Comes before the first step, and again after a resume.

        For a method with no optimisers, this is all of its training.
        """
        raise NotImplementedError

    def predict_features(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        return self.predict_features(encode(self.encoder, images))

    def relabelled(self, labels: WeakLabels) -> Relabelled | None:
        """What it makes of its own training labels, if it infers their true classes."""
        return None


def inferred_labels(method: Method, labels: WeakLabels) -> Relabelled | None:
    """Those of the method itself, or else of one of its earlier stages."""
    for one in (method, *(stage.method for stage in method.earlier_stages().values())):
        if isinstance(one, FeatureMethod) and (found := one.relabelled(labels)):
            return found
    return None
