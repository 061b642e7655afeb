"""From a cell's settings to the objects that they describe."""

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from baselines.pretrained.model_files import ModelFiles
from benchmark.config.hub import is_pinned, model_folder, short_name
from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError
from benchmark.metrics.extractor import Extractor
from benchmark.planning.cell import Cell, Component
from benchmark.planning.settings import Site
from benchmark.planning.stages import stage_cells
from delta_core import Batches, Method, Stage, WeakLabels
from delta_core.seeding import derive_seed, seeded
from delta_core.stages import stage_batches


def load_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    """The dataset as it is, before the cell's split and resolution."""
    return _build("dataset", cell.dataset, data_dir, site=site, hints=cell.dataset.hints)


def build_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    data = load_data(cell, data_dir, site)
    if cell.val_per_class is not None:
        data = data.held_out(cell.val_per_class)
    return data.resized(cell.training.resolution)


def build_labels(cell: Cell, data: ImageSet) -> WeakLabels:
    """The one place where true labels turn into weak ones. Training gets only what this returns."""
    true = torch.from_numpy(data.train.labels)
    return _build(
        "annotation", cell.annotation, true, data.num_classes, cell.seed, given=data.train.given
    )


def build_extractor(
    cell: Cell, data: ImageSet, cache_dir: Path, device: torch.device, site: Site | None = None
) -> Extractor:
    return _build("extractor", cell.extractor, data, cache_dir, device, site=site)


def build_method(
    cell: Cell,
    labels: WeakLabels,
    image_shape: tuple[int, ...],
    true: torch.Tensor | None = None,
    site: Site | None = None,
) -> Method:
    """A setting with a `_stage_` is a stage, and any other with a `_target_` a network.

    A pinned model is given as its files. The rest fill the method's `Settings`. The seed leaves out
    the method's name, so that methods start from the same weights. `true` serves only an oracle
    that the method declares.
    """
    where = f"method {cell.method.name}"
    method_class = _method_class(cell)
    parts: dict[str, Any] = {
        k: _stage(x, labels, image_shape, site) for k, x in stage_cells(cell).items()
    }
    plain, wanted = {}, _keyword_only(method_class)
    if "image_shape" in wanted:
        parts["image_shape"] = image_shape
    if "label_is_right" in wanted:
        if not cell.method.shown.get("told") or true is None:
            raise UserError(f"{where} takes label_is_right, so its file must say so in `_told_`")
        if (true < 0).any():
            raise UserError(f"{where} is an oracle, and needs every training image's true label")
        parts["label_is_right"] = labels.mask[torch.arange(len(true)), true]
    with seeded(derive_seed(cell.seed, "initial weights")):
        for key, value in cell.method.arguments.items():
            if isinstance(parts.get(key), Stage):
                continue
            if isinstance(value, dict) and "_target_" in value:
                arguments = dict(value)
                network = _locate(where, arguments.pop("_target_"))
                shape = (method_class.network_image_shape(image_shape), labels.num_classes)
                parts[key] = _call(f"{where}'s {key}", network, *shape, **arguments)
            elif key in wanted and is_pinned(value):
                parts[key] = build_model_files(value, site)
            else:
                plain[key] = value
        settings = _call(where, method_class.Settings, **plain)
        return _call(where, method_class, labels=labels, settings=settings, **parts)


def build_model_files(pinned: str, site: Site | None) -> ModelFiles:
    cache_dir, download = (site.cache_dir, site.download) if site else (None, True)
    return ModelFiles(model_folder(pinned, cache_dir, download), short_name(pinned))


def draws_samples(cell: Cell) -> bool:
    return _method_class(cell).sample is not Method.sample


def _method_class(cell: Cell) -> type[Method]:
    where = f"method {cell.method.name}"
    method_class = _locate(where, cell.method.target)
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


def build_batches(cell: Cell, images: torch.Tensor, labels: WeakLabels, method: Method) -> Batches:
    t = cell.training
    own = Stage(method, t.steps, t.batch_size, t.labelled_share)
    try:  # the earlier stages' are made only to be checked
        stages = [*method.earlier_stages().values(), own]
        return [stage_batches(stage, images, labels, cell.seed) for stage in stages][-1]
    except ValueError as error:
        raise UserError(f"method {cell.method.name}: {error}") from error


def _build(group: str, component: Component, *arguments: Any, **offered: Any) -> Any:
    """A function gets those of `offered` that it has keyword-only parameters for."""
    where = f"{group} {component.name}"
    function = _locate(where, component.target)
    taken = {name: offered[name] for name in _keyword_only(function) if name in offered}
    return _call(where, function, *arguments, **taken | component.arguments)


def _keyword_only(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


def _locate(where: str, target: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{where}: cannot import {target} ({error}).\nCheck its _target_, and that its "
            "file is in --config-dir or on PYTHONPATH."
        ) from error


def _call(where: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A key that `function` does not take, or a value that it refuses, is the user's to fix."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UserError(f"{where}: {error}") from error
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from error
