"""From a cell's settings to the objects that they describe."""

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError
from benchmark.metrics.extractor import Extractor
from benchmark.planning.cell import Cell, Component
from benchmark.planning.settings import Site
from delta_core import Batches, Method, WeakLabels
from delta_core.seeding import derive_seed, seeded


def load_data(cell: Cell, data_dir: Path, site: Site | None = None) -> ImageSet:
    """The dataset as it is, before the cell's split and resolution."""
    return _build("dataset", cell.dataset, data_dir, site=site)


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


def build_method(cell: Cell, labels: WeakLabels, image_shape: tuple[int, ...]) -> Method:
    """Each setting with a `_target_` is a network. The others fill the method's `Settings`.

    The seed leaves out the method's name, so that methods start from the same weights.
    """
    where = f"method {cell.method.name}"
    method_class = _locate(where, cell.method.target)
    if not (isinstance(method_class, type) and issubclass(method_class, Method)):
        raise UserError(f"{where}: {cell.method.target} is not a subclass of delta_core.Method")
    networks, plain = {}, {}
    with seeded(derive_seed(cell.seed, "initial weights")):
        for key, value in cell.method.arguments.items():
            if isinstance(value, dict) and "_target_" in value:
                arguments = dict(value)
                network = _locate(where, arguments.pop("_target_"))
                shape = (image_shape, labels.num_classes)
                networks[key] = _call(f"{where}'s {key}", network, *shape, **arguments)
            else:
                plain[key] = value
        settings = _call(where, method_class.Settings, **plain)
        return _call(where, method_class, labels=labels, settings=settings, **networks)


def build_batches(cell: Cell, images: torch.Tensor, labels: WeakLabels, method: Method) -> Batches:
    t = cell.training
    try:
        return Batches(
            images, labels, t.batch_size, cell.seed, t.labelled_share, method.labelled_apart
        )
    except ValueError as error:
        raise UserError(f"method {cell.method.name}: {error}") from error


def _build(group: str, component: Component, *arguments: Any, **offered: Any) -> Any:
    """A function gets those of `offered` that it has keyword-only parameters for."""
    where = f"{group} {component.name}"
    function = _locate(where, component.target)
    parameters = inspect.signature(function).parameters.values()
    taken = {
        p.name: offered[p.name]
        for p in parameters
        if p.name in offered and p.kind is p.KEYWORD_ONLY
    }
    return _call(where, function, *arguments, **taken | component.arguments)


def _locate(where: str, target: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{where}: cannot import {target} ({error}).\nCheck its _target_, and PYTHONPATH."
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
