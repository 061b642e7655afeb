"""A profile's defaults for some cells only: Appendix C's batch for each dataset, for one."""

import math
from dataclasses import dataclass
from typing import Any

from benchmark.config.declarations import built_in_method
from benchmark.config.settings import as_list, assign, flatten, record, require_count
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import unknown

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

    def covers(self, dataset: str | None, annotation: str) -> bool:
        pairs = [(self.datasets, dataset), (self.annotations, annotation)]
        return all(wanted is None or name in as_list(wanted) for wanted, name in pairs)


class Adjustments:
    """A later adjustment wins. Built-in ones give way to whatever the user's own files say."""

    def __init__(
        self, values: Any, catalogue: Catalogue, profile: str, key: str = "adjustments"
    ) -> None:
        where = f"{'an adjustment' if key == 'adjustments' else 'a recipe'} of profile {profile}"
        self._all = [record(Adjustment, one, where) for one in as_list(values)]
        for adjustment in self._all:
            if adjustment.epochs is not None:
                require_count(f"`epochs` in {where}", adjustment.epochs)
        self._catalogue, self._key = catalogue, key
        self._in_own_profile = catalogue.own_keys("profile", profile)

    def apply(self, tree: dict[str, Any], dataset: str, annotation: str, method: str) -> None:
        """As on the command line, a method's key reaches the methods that have it."""
        named: str | None = dataset
        fixed: set[str] = set()
        if self._key not in self._in_own_profile:
            family = f"families.{tree['method'].get('family')}."
            fixed = {key.replace(family, "method.") for key in self._in_own_profile}
            fixed |= {f"method.{key}" for key in self._catalogue.own_keys("method", method)}
            if self._catalogue.own_file("dataset", dataset):
                named = None  # It may have a built-in dataset's name, but it is not that one.
        present, epochs = dict(flatten(tree)), None
        fitting = self._fitting(tree["method"], method)
        for adjustment in [x for x in fitting if x.covers(named, annotation)]:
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

    def keys_by_annotation(self, method: dict[str, Any], name: str) -> set[str]:
        """Find the method's settings whose default depends on the annotation."""
        keys: set[str] = set()
        for one in self._fitting(method, name):
            if one.annotations is not None:
                keys |= {key for key, _ in flatten(one.set)} | ({"steps"} if one.epochs else set())
        return {key.removeprefix("method.") for key in keys}

    def _fitting(self, method: dict[str, Any], name: str) -> list[Adjustment]:
        """Find the adjustments whose `methods`, `families` and `having` describe the method."""
        # A built-in entry is meant for a class, whatever the user's own file for it is called.
        if self._key not in self._in_own_profile and self._catalogue.own_file("method", name):
            name = built_in_method(method["_target_"])[0]
        return [
            one
            for one in self._all
            if one.methods is None or name in as_list(one.methods)
            if one.families is None or method.get("family") in as_list(one.families)
            if all(key in method for key in as_list(one.having))
        ]
