"""Methods on a frozen network, whose features are computed once and not in every step."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from delta_core.data.datasets import Images, in_parts
from delta_core.data.spaces import to_uint8
from delta_core.diffusion.inference import Inference
from delta_core.labels import WeakLabels
from delta_core.labels.relabelling import Relabelled
from delta_core.methods.base import Method

# A CPU is fastest while the activations stay in its cache.
IMAGES_A_CALL = {"cpu": 8, "cuda": 64}


class Encoder(Protocol):
    """An image's features depend on that image alone, so they can be cached."""

    @property
    def name(self) -> str:
        """Messages call it by this name."""

    @property
    def key(self) -> str:
        """This is a hash of its weights and of every setting that changes the features."""

    @property
    def side(self) -> int:
        """It resizes images to this many pixels a side."""

    def __call__(self, images: Tensor) -> Tensor:
        """Return a row for each of a few uint8 images, on their device."""


# It returns a row of the encoder's features for each training image.
FeaturesOf: TypeAlias = Callable[[Encoder], Tensor]


def encode(encoder: Encoder, images: Images, device: torch.device | None = None) -> Tensor:
    """Encode any number of images, uint8 or in [-1, 1], a few at a time and with no cache."""
    device = device or torch.as_tensor(images[:1]).device
    size = IMAGES_A_CALL.get(device.type, 8)
    parts = (torch.as_tensor(part, device=device) for part in in_parts(images, size))
    return torch.cat([encoder(x if x.dtype == torch.uint8 else to_uint8(x)) for x in parts])


class FeatureMethod(Method):
    """It learns from the features of `encoder`, a frozen network that is not in its state dict."""

    encoder: Encoder

    def fit(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        """Learn from the features. For a method with no optimisers, this is all of its training.

        It is called before the first step, and again after a resume.
        """
        raise NotImplementedError

    def relabelled(self, labels: WeakLabels) -> Relabelled | None:
        """Return what it makes of its own training labels, if it infers their true classes."""
        return None

    @property
    def frozen_encoder(self) -> Encoder:
        return self.encoder

    def before_training(self, features_of: FeaturesOf, labels: WeakLabels, seed: int) -> None:
        self.fit(features_of, labels, seed)

    def predict(self, images: Tensor, inference: Inference | None = None) -> Tensor:
        return self.predict_features(encode(self.encoder, images))

    def inferred_labels(self, labels: WeakLabels) -> Relabelled | None:
        return self.relabelled(labels) or super().inferred_labels(labels)
