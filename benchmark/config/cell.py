"""A cell: one (dataset, annotation, method, seed, profile), its ids and its earlier stages."""

import hashlib
import inspect
import json
import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from benchmark.config.declarations import Declarations
from benchmark.config.settings import BUDGET, Evaluation, Training
from benchmark.errors import UserError

# Raise when a metric, the judge or the sampling protocol gives other numbers for the same weights.
EVALUATION_VERSION = 1
NO_EXTRACTOR = "benchmark.evaluation.extractors.no_extractor"
SPACE_EXTRACTOR = "benchmark.evaluation.extractors.space_extractor"
ELSEWHERE = "elsewhere"  # This is the `_target_` of a method whose output was only scored here.

STAGE = "_stage_"  # In a setting, this key names the file that describes a stage.
PARTS = ("dataset", "annotation", "method", "extractor")


@dataclass(frozen=True)
class Component:
    """A dataset, annotation, method or extractor is a callable at `target`, with its arguments."""

    name: str
    target: str
    arguments: dict[str, Any]
    version: int | None = None
    # The rest enters no id. `display` is all that a report needs to name and place it.
    display: dict[str, Any] = field(default_factory=dict)
    hints: dict[str, Any] = field(default_factory=dict)  # A dataset's size and place go here.
    declares: Declarations = field(default_factory=Declarations)
    stages_declare: dict[str, Declarations] = field(default_factory=dict)
    reuses: "Component | None" = None  # This method's training is the same as our last stage.

    def settings(self) -> dict[str, Any]:
        version = {} if self.version is None else {"version": self.version}
        return {"name": self.name, "_target_": self.target, **version, **self.arguments}

    @property
    def label(self) -> str:
        return self.display.get("label", self.name)

    @property
    def side_information(self) -> str | None:
        """This is what a method or its stages are given besides the images and the weak labels."""
        return self.display.get("side_information")

    @property
    def pretrained(self) -> list[str]:
        """These are the short names of the pretrained models that a method or its stages use."""
        return self.display.get("pretrained", [])


@dataclass(frozen=True)
class Cell:
    dataset: Component
    annotation: Component
    method: Component
    extractor: Component
    seed: int
    profile: str
    training: Training
    evaluation: Evaluation
    val_per_class: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)  # These differ from the YAML files.
    stored_as: str | None = None  # This names its folder, if the cell was read from one.
    renderer: "Cell | None" = None  # This is the cell that `evaluation.renderer` names.

    def settings(self) -> dict[str, Any]:
        """Return everything that the numbers depend on, and no path, site or device."""
        return {
            "dataset": self.dataset.settings(),
            "annotation": self.annotation.settings(),
            "method": self.method.settings(),
            "seed": self.seed,
            "profile": self.profile,
            **asdict(self.training),
            "val_per_class": self.val_per_class,
            "evaluation": {
                "version": EVALUATION_VERSION,
                "extractor": self.extractor.settings(),
                **asdict(self.evaluation),
            },
        }

    def display(self) -> dict[str, Any]:
        """Return what a report needs to name and order the cell without the YAML files."""
        parts: dict[str, Component] = {group: getattr(self, group) for group in PARTS}
        return {key: {"label": x.name, "position": None} | x.display for key, x in parts.items()}

    @cached_property
    def training_id(self) -> str:
        return training_id(self.settings(), self.method.declares.after_training)

    @cached_property
    def evaluation_id(self) -> str:
        return settings_id(self.settings())

    @property
    def coordinates(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset.name,
            "annotation": self.annotation.name,
            "method": self.method.name,
            "seed": self.seed,
            "profile": self.profile,
        }

    @property
    def title(self) -> str:
        return f"{self.dataset.name} {self.annotation.name} {self.method.name} seed={self.seed}"

    @property
    def folder_name(self) -> str:
        names = (self.dataset.name, self.annotation.name, self.method.name, self.profile)
        safe = [re.sub(r"[^\w.]", "_", name) for name in names]
        return self.stored_as or "-".join([*safe, f"seed{self.seed}", self.training_id])


def training_id(settings: dict[str, Any], after_training: Iterable[str]) -> str:
    """Hash the settings that the weights depend on."""
    method = settings["method"] | dict.fromkeys(after_training)
    return settings_id(settings | {"method": method, "evaluation": None})


def settings_id(settings: Any) -> str:
    """A null means that a setting is not in use, so it counts as absent."""
    text = json.dumps(_canonical(settings), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def stages_in(method: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {key: x for key, x in method.items() if isinstance(x, dict) and STAGE in x}


def is_classifier(method: Component) -> bool:
    """A classifier augments its images, which an autoencoder's latents would not survive."""
    return "view" in method.arguments


def stage_cells(cell: Cell) -> dict[str, Cell]:
    """Return a cell for each stage. If a stage is a method as it stands, they share an id."""
    return {key: _stage_cell(cell, key, x) for key, x in stages_in(cell.method.arguments).items()}


def _stage_cell(owner: Cell, key: str, settings: dict[str, Any]) -> Cell:
    arguments = dict(settings)
    name, target, version = (arguments.pop(part) for part in (STAGE, "_target_", "version"))
    budget = {part: x for part in BUDGET if (x := arguments.pop(part)) is not None}
    declares = owner.method.stages_declare.get(key, Declarations())
    method = Component(name, target, arguments, version, declares=declares)
    try:
        training = replace(owner.training, **budget)
        if is_classifier(method):
            training = replace(training, autoencoder=None)
        return replace(owner, method=method, training=training, stored_as=None)
    except (UserError, TypeError) as error:
        raise UserError(f"method.{key}'s budget: {error}") from error


def reusable_cell(cell: Cell, stage: str | None) -> Cell | None:
    """Find the cell that trains what `stage` would. None stands for the method itself."""
    if stage is not None:
        return stage_cells(cell).get(stage)
    return replace(cell, method=cell.method.reuses, stored_as=None) if cell.method.reuses else None


def instantiate(group: str, component: Component, *arguments: Any, **offered: Any) -> Any:
    """A function gets those of `offered` that it has keyword-only parameters for."""
    where = f"{group} {component.name}"
    function = locate(where, component.target)
    taken = {name: offered[name] for name in keyword_only(function) if name in offered}
    return checked_call(where, function, *arguments, **taken | component.arguments)


def keyword_only(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


def locate(where: str, target: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{where}: cannot import {target} ({error}).\nCheck its _target_, and that its "
            "file is in --config-dir or on PYTHONPATH."
        ) from error


def checked_call(where: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A key that `function` does not take, or a value that it refuses, is the user's to fix."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UserError(f"{where}: {error}") from error
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from error
