"""From a cell's settings to its space, its method and its batches."""

from typing import Any

import torch

from baselines.pretrained.encoder import ImageEncoder
from baselines.pretrained.model_files import ModelFiles
from benchmark.config.cell import Cell, checked_call, keyword_only, locate, stage_cells
from benchmark.config.hub import is_pinned, model_folder, short_name
from benchmark.config.networks import PRETRAINED
from benchmark.config.site import Site
from benchmark.datasets.image_set import NO_CLASS, ImageSet
from benchmark.datasets.spaces import AutoencoderSpace, FeatureSpace, PixelSpace, Space
from benchmark.errors import UserError
from benchmark.runs.folder import RunFolder
from delta_core import Batches, Method, Stage, WeakLabels
from delta_core.data.datasets import Images
from delta_core.support.seeding import derive_seed, seeded
from delta_core.training.stages import stage_batches


def build_method(
    cell: Cell,
    labels: WeakLabels,
    image_shape: tuple[int, ...],
    true: torch.Tensor | None = None,
    site: Site | None = None,
) -> Method:
    """Build a method. A setting with a `_stage_` is a stage, and one with a `_target_` a network.

    A pinned model is given as its files. The rest fill the method's `Settings`. The seed leaves out
    the method's name, so that methods start from the same weights. `true` serves only an oracle
    that the method declares.
    """
    where = f"method {cell.method.name}"
    method_class = _method_class(cell)
    parts: dict[str, Any] = {
        k: _stage(x, labels, image_shape, site) for k, x in stage_cells(cell).items()
    }
    image_shape = input_shape(cell, image_shape, site)
    plain, wanted = {}, keyword_only(method_class)
    if "image_shape" in wanted:
        parts["image_shape"] = image_shape
    if "label_is_right" in wanted:
        if not cell.method.side_information or true is None:
            raise UserError(
                f"{where} takes label_is_right, so its file must say so in `side_information`"
            )
        if ((true < 0) & (true != NO_CLASS)).any():
            raise UserError(f"{where} is an oracle, and needs every training image's true label")
        parts["label_is_right"] = labels.mask[torch.arange(len(true)), true] & (true >= 0)
    with seeded(derive_seed(cell.seed, "initial weights")):
        for key, value in cell.method.arguments.items():
            if isinstance(parts.get(key), Stage):
                continue
            if isinstance(value, dict) and "_target_" in value:
                arguments = dict(value)
                if value["_target_"] == PRETRAINED:
                    arguments["model"] = build_model_files(value["model"], site)
                network = locate(where, arguments.pop("_target_"))
                width = cell.method.arguments.get(method_class.condition_setting or "")
                shape = (method_class.network_image_shape(image_shape), width or labels.num_classes)
                parts[key] = checked_call(f"{where}'s {key}", network, *shape, **arguments)
            elif key in wanted and is_pinned(value):
                parts[key] = build_model_files(value, site)
            elif key not in wanted or value is not None:
                plain[key] = value
        settings = checked_call(where, method_class.Settings, **plain)
        return checked_call(where, method_class, labels=labels, settings=settings, **parts)


def input_shape(cell: Cell, image_shape: tuple[int, ...], site: Site | None) -> tuple[int, ...]:
    """Return the shape of what the cell's method gets in place of such an image."""
    if space := cell.training.space or build_autoencoder(cell, image_shape, site):
        return space.shape
    return image_shape


def build_autoencoder(
    cell: Cell, image_shape: tuple[int, ...], site: Site | None
) -> AutoencoderSpace | None:
    if (pinned := cell.training.autoencoder) is None:
        return None
    files = build_model_files(pinned, site)
    return checked_call("autoencoder", AutoencoderSpace, files, image_shape)


def build_model_files(pinned: str, site: Site | None) -> ModelFiles:
    cache_dir, download = (site.cache_dir, site.download) if site else (None, True)
    return ModelFiles(model_folder(pinned, cache_dir, download), short_name(pinned))


def build_space(cell: Cell, data: ImageSet, site: Site) -> Space:
    if (settings := cell.training.space) is None:
        return build_autoencoder(cell, data.image_shape, site) or PixelSpace(data.image_shape)
    folder = RunFolder(site.results_dir, cell).path
    encoder = build_encoder("space.encoder", settings.encoder, settings.side, site)
    return FeatureSpace(settings, encoder, data.train, folder)


def build_encoder(setting: str, pinned: str, side: int, site: Site) -> ImageEncoder:
    return checked_call(setting, ImageEncoder, build_model_files(pinned, site), side)


def draws_samples(cell: Cell) -> bool:
    return _method_class(cell).sample is not Method.sample


def _method_class(cell: Cell) -> type[Method]:
    where = f"method {cell.method.name}"
    method_class = locate(where, cell.method.target)
    if not (isinstance(method_class, type) and issubclass(method_class, Method)):
        raise UserError(f"{where}: {cell.method.target} is not a subclass of delta_core.Method")
    return method_class


def _stage(cell: Cell, labels: WeakLabels, shape: tuple[int, ...], site: Site | None) -> Stage:
    """A helper for noisy labels trains on the labelled images alone, if it cannot take blanks."""
    t, rows = cell.training, None
    if labels.kinds() == {"noisy", "semi"} and "semi" not in _method_class(cell).takes:
        rows = labels.labelled.nonzero()[:, 0]
        labels = labels[torch.where(labels.labelled, torch.arange(len(labels)), rows[0])]
    method = build_method(cell, labels, shape, site=site)
    return Stage(method, t.steps, t.batch_size, t.labelled_share, rows)


def build_batches(
    cell: Cell,
    images: Images,
    labels: WeakLabels,
    method: Method,
    device: torch.device | None = None,
) -> Batches:
    t = cell.training
    own = Stage(method, t.steps, t.batch_size, t.labelled_share)
    try:
        for stage in method.earlier_stages().values():  # These are made only to be checked.
            stage_batches(stage, images, labels)
        return stage_batches(own, images, labels, cell.seed, device)
    except ValueError as error:
        raise UserError(f"method {cell.method.name}: {error}") from error
