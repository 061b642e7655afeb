"""A cell: one (dataset, annotation, method, seed, profile), with every setting resolved."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from benchmark.planning.settings import Evaluation, Training

# Raise when a metric, the judge or the sampling protocol gives other numbers for the same weights.
EVALUATION_VERSION = 1
NO_EXTRACTOR = "benchmark.metrics.extractor.no_extractor"


@dataclass(frozen=True)
class Component:
    """A dataset, annotation, method or extractor: the callable at `target`, and its arguments."""

    name: str
    target: str
    arguments: dict[str, Any]
    label: str
    position: int | None = None  # in tables
    version: int | None = None
    remark: str | None = None  # for the caption of any table that has this cell
    # `_cost_`, `_size_` and `_launcher_` from its file. They plan its job, and enter no id.
    hints: dict[str, Any] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)  # whatever else tables need to know
    reuses: "Component | None" = None  # a method whose training is this one's last stage
    after_training: tuple[str, ...] = ()  # a method's settings that only its evaluation reads

    def settings(self) -> dict[str, Any]:
        version = {} if self.version is None else {"version": self.version}
        return {"name": self.name, "_target_": self.target, **version, **self.arguments}

    def display(self) -> dict[str, Any]:
        remark = {} if self.remark is None else {"remark": self.remark}
        return {"label": self.label, "position": self.position, **remark, **self.shown}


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
    overrides: dict[str, Any] = field(default_factory=dict)  # what differs from the YAML files

    def settings(self) -> dict[str, Any]:
        """Everything that the numbers depend on, and no path, site or device."""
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
        """What a report needs to name and order the cell without the YAML files."""
        groups = ("dataset", "annotation", "method", "extractor")
        parts: dict[str, Component] = {group: getattr(self, group) for group in groups}
        return {group: part.display() for group, part in parts.items()}

    @cached_property
    def training_id(self) -> str:
        method = self.method.settings() | dict.fromkeys(self.method.after_training)
        return settings_id({**self.settings(), "method": method, "evaluation": None})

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
        return "-".join([*safe, f"seed{self.seed}", self.training_id])


def settings_id(settings: Any) -> str:
    """Null settings are left out, so a new one whose null is the old behaviour keeps old ids."""
    text = json.dumps(_canonical(settings), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
