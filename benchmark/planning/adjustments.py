"""A profile's defaults for some cells only: Appendix C's batch for each dataset, for one."""

import re
from dataclasses import dataclass
from typing import Any

from benchmark.errors import UserError, unknown
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.settings import as_list, assign, flatten, record


@dataclass(frozen=True)
class Adjustment:
    """`set` holds dotted keys, and a list that is left out stands for all."""

    set: dict[str, Any]
    datasets: list[str] | None = None
    methods: list[str] | None = None

    def covers(self, dataset: str | None, method: str) -> bool:
        pairs = [(self.datasets, dataset), (self.methods, method)]
        return all(wanted is None or name in as_list(wanted) for wanted, name in pairs)


class Adjustments:
    """A later one wins. Built-in ones give way to whatever the user's own files say."""

    def __init__(self, values: Any, catalogue: Catalogue, profile: str) -> None:
        where = f"an adjustment of profile {profile}"
        self._all = [record(Adjustment, one, where) for one in as_list(values)]
        if not all(isinstance(adjustment.set, dict) for adjustment in self._all):
            raise UserError(f"`set` in {where} must hold `key: value` lines")
        self._catalogue = catalogue
        written = catalogue.own_keys("profile", profile) or set()
        self._in_own_profile = {re.sub(r"^families\.\w+", "method", key) for key in written}

    def apply(self, tree: dict[str, Any], dataset: str, method: str) -> None:
        """As on the command line, a method's key reaches the methods that have it."""
        named: str | None = dataset
        fixed: set[str] = set()
        if "adjustments" not in self._in_own_profile:
            in_own_method = self._catalogue.own_keys("method", method) or set()
            fixed = self._in_own_profile | {f"method.{key}" for key in in_own_method}
            if self._catalogue.own_keys("dataset", dataset) is not None:
                named = None  # it may have a built-in dataset's name, but it is not that one
        present = dict(flatten(tree))
        for adjustment in self._all:
            for key, value in flatten(adjustment.set) if adjustment.covers(named, method) else []:
                if key not in present and not key.startswith("method."):
                    raise unknown("setting in the profile's adjustments:", key, present)
                if key in present and key not in fixed:
                    assign(tree, key, value)
