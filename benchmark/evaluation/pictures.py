"""Pictures of latents: an autoencoder's, a renderer's, or the nearest real ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from baselines.pretrained.renderer import Renderer
from benchmark.config.cell import Cell
from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache
from benchmark.datasets.image_set import ImageSet, Split
from benchmark.datasets.spaces import AutoencoderSpace, FeatureSpace
from benchmark.errors import UserError
from benchmark.evaluation.inference import Predictor
from benchmark.runs.records import read_result
from benchmark.training.build import build_autoencoder
from benchmark.training.stored_run import StoredRun, open_run
from delta_core import to_uint8
from delta_core.data.spaces import Projection
from delta_core.support.seeding import sample_noise

# A guide's gradient keeps a whole pass, and a CPU is fastest while that stays in its cache.
PIXELS_A_CALL = {"cpu": 2**13, "cuda": 2**18}
KEY_VALUES = 16  # Where no starting noise is at hand, this many numbers seed a picture.


@dataclass(frozen=True)
class Imager:
    """Turns samples into uint8 images of `image_shape`.

    With a `renderer` they are features, or latents of these under `projection`.
    """

    image_shape: tuple[int, ...]
    autoencoder: AutoencoderSpace | None = None
    renderer: Renderer | None = None
    projection: Projection | None = None
    cell: Cell | None = None  # This is the renderer's.

    @property
    def pretrained(self) -> list[str]:
        """Name the pretrained models that have a part in the pictures."""
        names = self.cell.method.pretrained if self.cell else []
        return [*names, self.autoencoder.name] if self.autoencoder else names

    @classmethod
    def of(cls, renderer: StoredRun, site: Site, projection: Projection) -> "Imager":
        assert isinstance(renderer.method, Renderer)
        autoencoder = build_autoencoder(renderer.cell, renderer.image_shape, site)
        return cls(renderer.image_shape, autoencoder, renderer.method, projection, renderer.cell)

    def __call__(
        self, samples: Tensor, wanted: Sequence[int], seed: int, predictor: Predictor
    ) -> Tensor:
        """Take equally many samples of each `wanted` class.

        A sample's starting noise seeds its picture's, so at one seed every method's start alike.
        """
        if not (self.renderer or self.autoencoder):
            return samples
        shape = samples.shape[1:] if self.projection else (KEY_VALUES,)
        keys = sample_noise(wanted, len(samples) // len(wanted), shape, seed)

        def some(rows: slice) -> Tensor:
            drawn = self.projection.features(samples[rows]) if self.projection else samples[rows]
            drawn = drawn.to(predictor.device)
            drawn = self.renderer.draw(drawn, keys[rows]) if self.renderer else drawn
            return (self.autoencoder.decoded(drawn) if self.autoencoder else to_uint8(drawn)).cpu()

        size = max(1, PIXELS_A_CALL[predictor.device.type] // self.image_shape[-1] ** 2)
        return predictor.in_chunks("drawing", some, len(samples), size)


def open_renderer(
    cell: Cell, folder: Path, evaluation_id: str | None, site: Site, device: torch.device
) -> StoredRun:
    """Open the renderer in `folder`, and check that it suits the cell's samples."""
    run, space = open_run(folder, site, device, evaluation_id), cell.training.space
    if not isinstance(run.method, Renderer):
        raise UserError(f"{folder} is a run of {run.cell.method.name}, which is no renderer")
    theirs = run.cell.method.arguments
    if not space or (space.encoder, space.side) != (theirs["encoder"], theirs["side"]):
        raise UserError(f"{folder} draws other features than this run generates")
    return run


def about_renderer(run: StoredRun, imager: Imager) -> dict[str, Any]:
    """Return what a result says of its renderer, whose own scores are the pictures' ceiling."""
    result, cell = read_result(run.result), run.cell
    about: dict[str, Any] = {"pretrained": imager.pretrained}
    about |= {"steps": cell.training.steps, "batch_size": cell.training.batch_size}
    about |= {"weights_sha256": result["weights_sha256"]}
    ceiling = {"samples": result["protocol"].get("samples"), **result["metrics"]}
    return {"renderer": about} | ({"rendered_real": ceiling} if result["metrics"] else {})


def real_conditions(data: ImageSet, wanted: Sequence[int], count: int) -> tuple[Split, str]:
    """Choose the images whose features a renderer is scored on, and name their split.

    They are each class's first held-out images, which come again if they are too few.
    """

    def named(split: Split) -> NDArray[np.bool_]:
        if split.given is None or split.truth_is_known:
            return split.labels[:, None] == np.array(wanted)
        return (split.given & (split.given.sum(axis=1, keepdims=True) == 1))[:, list(wanted)]

    has_all = named(data.test).any(axis=0).all()
    split, name = (data.test, "held-out") if has_all else (data.train, "training")
    # A class that no label names alone gets any images.
    each = [np.resize(np.flatnonzero(rows | ~rows.any()), count) for rows in named(split).T]
    return split[np.concatenate(each)], name


def nearest_photographs(
    latents: Tensor, data: ImageSet, space: FeatureSpace, cache: FeatureCache
) -> tuple[Tensor, str]:
    """Return uint8 tiles for rows x classes of latents, and a word for what they show."""
    split, shows = (data.test, "nearest") if len(data.test) else (data.train, "nearest_training")
    nearest = torch.cdist(latents.flatten(2), space.inputs(split, cache).flatten(1)).argmin(dim=2)
    return torch.from_numpy(split.images[nearest.numpy()]), shows
