"""A cell's space: what its method gets in place of each image. That is pixels, or a latent."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from baselines.views.copies import CopyEncoder
from benchmark.config.settings import SpaceSettings
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageArray, ImageSet, Split
from benchmark.errors import UserError
from benchmark.support import ranks
from benchmark.support.tensor_files import DamagedFileError, load_tensors, save_tensors
from delta_core.data.datasets import Images
from delta_core.data.spaces import Projection, to_uint8
from delta_core.networks.autoencoder import Autoencoder

PROJECTION = "projection.safetensors"  # This file is in a run's folder.
LATENTS_VERSION = 1  # Raising this discards an autoencoder's cached latents.


class PixelSpace:
    is_pixels: Literal[True] = True

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def inputs(self, split: Split, cache: FeatureCache, views: Sequence[str] = ()) -> Images:
        """Return the uint8 images. A classifier makes its own views of them in every step."""
        images = split.images
        return torch.from_numpy(images) if isinstance(images, np.ndarray) else images

    def protocol(self, data: ImageSet, cache: FeatureCache) -> dict[str, Any]:
        return {}


class AutoencoderSpace:
    """It is also the `Encoder` whose output the cache keeps."""

    is_pixels: Literal[False] = False

    def __init__(self, files: ModelFiles, image_shape: tuple[int, ...]) -> None:
        files.require("diffusers")
        self.files, self.name, self.side = files, files.name, image_shape[-1]
        self.autoencoder, self.pixels = Autoencoder(files.folder), PixelSpace(image_shape)
        self.shape = self.autoencoder.latent_shape(image_shape)

    @cached_property
    def key(self) -> str:
        return self.files.fingerprint(["config.json", "diffusion*.safetensors"], LATENTS_VERSION)

    def __call__(self, images: Tensor) -> Tensor:
        return self.autoencoder.encode(images)

    def inputs(self, split: Split, cache: FeatureCache, views: Sequence[str] = ()) -> Images:
        """Return latents, or pixels for a classifier, which makes `views` of them."""
        if views:
            return self.pixels.inputs(split, cache)
        return cache(self, ImageArray(split.images))

    def decoded(self, latents: Tensor) -> Tensor:
        return to_uint8(self.autoencoder.decode(latents, self.pixels.shape[0]))

    def protocol(self, data: ImageSet, cache: FeatureCache) -> dict[str, Any]:
        return {}


class FeatureSpace:
    """Nothing is encoded until it is asked for, so a login node can check a cell in seconds."""

    is_pixels: Literal[False] = False

    def __init__(
        self, settings: SpaceSettings, encoder: ImageEncoder, train: Split, folder: Path
    ) -> None:
        if settings.dims >= len(train):
            raise UserError(
                f"space.dims={settings.dims} needs more than that many training images, and there "
                f"are {len(train)}. Lower it."
            )
        self.settings, self.encoder, self.shape = settings, encoder, settings.shape
        self._train, self._folder = train, folder
        self._projection: Projection | None = None
        self._latents: dict[tuple[Split, str], Tensor] = {}

    def inputs(self, split: Split, cache: FeatureCache, views: Sequence[str] = ()) -> Tensor:
        """Return latents, with one more channel for the copy that each of `views` makes."""
        for view in (wanted := ["plain", *views]):
            if (split, view) not in self._latents:
                encoder = self.encoder if view == "plain" else CopyEncoder(self.encoder, view)
                features = cache(encoder, split.originals)
                self._latents[split, view] = self.projection(cache).encode(features)
        return torch.cat([self._latents[split, view] for view in wanted], dim=1)

    def protocol(self, data: ImageSet, cache: FeatureCache) -> dict[str, Any]:
        """Return what a result says about the space."""
        about = {
            "encoder": self.encoder.name,
            "side": self.settings.side,
            "dims": self.settings.dims,
            "train_images": len(data.train),
            "test_images": len(data.test),
            "precision": "bfloat16" if cache.autocast else "float32",
        }
        return {"space": about}

    def projection(self, cache: FeatureCache) -> Projection:
        """Fit the projection to the training images at the run's first start, and store it.

        Features differ in their last bits between machines, which can swap two components.
        """
        if self._projection is None:
            self._projection = ranks.from_leader(lambda: stored_projection(self._folder))
        if self._projection is None:
            features = cache(self.encoder, self._train.originals)
            self._projection = ranks.from_leader(lambda: self._fitted(features))
        return self._projection

    def _fitted(self, features: Tensor) -> Projection:
        try:
            projection = Projection.fit(features, self.settings.dims, self.settings.rms)
        except ValueError as error:
            raise UserError(f"space.dims={self.settings.dims}: {error}") from error
        save_tensors(self._folder / PROJECTION, asdict(projection))
        return projection


Space: TypeAlias = PixelSpace | AutoencoderSpace | FeatureSpace


def stored_projection(folder: Path) -> Projection | None:
    try:
        return Projection(**load_tensors(folder / PROJECTION)[0])
    except FileNotFoundError:
        return None
    except DamagedFileError as error:
        raise UserError(f"{error}. Delete the run's folder to train it again.") from error


def share_a_space(folder: Path, other: Path) -> bool:
    """Say whether weights from one of two runs with the same settings suit the other."""
    ours, theirs = stored_projection(folder), stored_projection(other)
    if ours is None or theirs is None:
        return ours is theirs
    return torch.allclose(ours.basis, theirs.basis, atol=1e-4)
