"""A profile's defaults for some cells only: Appendix C's batch for each dataset, for one."""

from dataclasses import dataclass
from typing import Any

from benchmark.errors import UserError, unknown
from benchmark.planning.settings import as_list, assign, flatten, record


@dataclass(frozen=True)
class Adjustment:
    """`set` holds dotted keys, and a list that is left out stands for all."""

    set: dict[str, Any]
    datasets: list[str] | None = None
    methods: list[str] | None = None

    def apply(self, tree: dict[str, Any], dataset: str, method: str) -> None:
        """As on the command line, a method's key reaches the methods that have it."""
        for wanted, name in [(self.datasets, dataset), (self.methods, method)]:
            if wanted is not None and name not in as_list(wanted):
                return
        present = dict(flatten(tree))
        for key, value in flatten(self.set):
            if key in present:
                assign(tree, key, value)
            elif not key.startswith("method."):
                raise unknown("setting in the profile's adjustments:", key, present)


def read_adjustments(values: Any, profile: str) -> list[Adjustment]:
    where = f"an adjustment of profile {profile}"
    adjustments = [record(Adjustment, one, where) for one in as_list(values)]
    if not all(isinstance(adjustment.set, dict) for adjustment in adjustments):
        raise UserError(f"`set` in {where} must hold `key: value` lines")
    return adjustments
