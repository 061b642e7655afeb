"""A profile's defaults for some cells only: Appendix C's batch for each dataset, for one."""

import math
from dataclasses import dataclass
from typing import Any

from benchmark.config.declarations import built_in_method
from benchmark.config.settings import as_list, assign, flatten, record, require_count
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

CIFAR_IMAGES = 50_000  # An epoch has this many images if a dataset's file declares no size.


@dataclass(frozen=True)
class Adjustment:
    """`set` holds dotted keys, and a list that is left out stands for all."""

    set: dict[str, Any]
    datasets: list[str] | None = None
    methods: list[str] | None = None
    annotations: list[str] | None = None
    epochs: int | None = None  # This sets `steps`.
    families: list[str] | None = None
    having: list[str] | None = None  # The method must have these settings.

    def covers(self, dataset: str | None, method: str, annotation: str | None = None) -> bool:
        pairs = [(self.datasets, dataset), (self.methods, method), (self.annotations, annotation)]
        return all(wanted is None or name in as_list(wanted) for wanted, name in pairs)


class Adjustments:
    """A later adjustment wins. Built-in ones give way to whatever the user's own files say."""

    def __init__(
        self, values: Any, catalogue: Catalogue, profile: str, key: str = "adjustments"
    ) -> None:
        where = f"{'an adjustment' if key == 'adjustments' else 'a recipe'} of profile {profile}"
        self._all = [record(Adjustment, one, where) for one in as_list(values)]
        for adjustment in self._all:
            if not isinstance(adjustment.set, dict):
                raise UserError(f"`set` in {where} must hold `key: value` lines")
            if adjustment.epochs is not None:
                require_count(f"`epochs` in {where}", adjustment.epochs)
        self._catalogue, self._key = catalogue, key
        self._in_own_profile = catalogue.own_keys("profile", profile) or set()

    def apply(
        self, tree: dict[str, Any], dataset: str, method: str, annotation: str | None = None
    ) -> None:
        """As on the command line, a method's key reaches the methods that have it."""
        named: str | None = dataset
        fixed: set[str] = set()
        if self._key not in self._in_own_profile:
            family = f"families.{tree['method'].get('family')}."
            fixed = {key.replace(family, "method.") for key in self._in_own_profile}
            fixed |= {f"method.{key}" for key in self._catalogue.own_keys("method", method) or ()}
            if self._catalogue.own_keys("dataset", dataset) is not None:
                named = None  # It may have a built-in dataset's name, but it is not that one.
        present, epochs, method = dict(flatten(tree)), None, self._known_as(tree, method)
        for adjustment in [x for x in self._fitting(tree) if x.covers(named, method, annotation)]:
            epochs = adjustment.epochs or (None if "steps" in adjustment.set else epochs)
            for key, value in flatten(adjustment.set):
                if key not in present and not key.startswith(("method.", "extractor.")):
                    raise unknown(f"setting in the profile's {self._key}:", key, present)
                if key in present and key not in fixed:
                    assign(tree, key, value)
        if epochs and "steps" not in fixed:
            images = present.get("dataset._size_.train_images", CIFAR_IMAGES)
            require_count("batch_size", tree.get("batch_size"))
            require_count(f"train_images in `_size_` of dataset {dataset}", images)
            tree["steps"] = math.ceil(epochs * images / tree["batch_size"])

    def keys_by_annotation(self, tree: dict[str, Any], method: str) -> set[str]:
        """Find the dotted keys whose default, for this method, depends on the annotation."""
        keys, method = set(), self._known_as(tree, method)
        for one in self._fitting(tree):
            if one.annotations is not None and method in as_list(one.methods or method):
                keys |= {key for key, _ in flatten(one.set)} | ({"steps"} if one.epochs else set())
        return keys

    def _fitting(self, tree: dict[str, Any]) -> list[Adjustment]:
        """Find the adjustments whose `families` and `having` describe the tree's method."""
        method = tree["method"]
        return [
            one
            for one in self._all
            if one.families is None or method.get("family") in as_list(one.families)
            if all(key in method for key in as_list(one.having))
        ]

    def _known_as(self, tree: dict[str, Any], method: str) -> str:
        """A built-in entry is meant for a class, whatever the user's own file for it is called."""
        if self._key in self._in_own_profile or self._catalogue.own_keys("method", method) is None:
            return method
        return built_in_method(tree["method"]["_target_"])[0]
