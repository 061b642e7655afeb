"""What a method's YAML file can be told about the labels, as ${delta_bench.NAME:...}."""

import logging
from collections.abc import Sized
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf

log = logging.getLogger(__name__)


def wrong_share(annotation: DictConfig, *, _root_: Any) -> float | None:
    """The expected share of wrong labels if the classes are balanced; None if it is not known."""
    rate, flips = annotation.get("rate"), annotation.get("flips")
    if not isinstance(rate, int | float):
        return None
    if not isinstance(flips, Sized):
        return rate
    classes = OmegaConf.select(_root_, "dataset._size_.classes")
    if not isinstance(classes, int) or classes < 1:
        _warn_once(
            "the dataset's file gives no `classes` under `_size_`, so Co-teaching is told the rate "
            "of the classes that flip, which is more than the share of wrong labels"
        )
        return rate
    return round(rate * len(flips) / classes, 12)


def flip_rate(annotation: DictConfig) -> float | None:
    """The rate of a built-in noise, whose transition matrix follows from it; else None."""
    built_in = [f"delta_core.corruptions.{name}" for name in ("symmetric", "asymmetric")]
    return annotation.get("rate", 0.4) if annotation["_target_"] in built_in else None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("delta_bench.wrong_share", wrong_share, replace=True)
    OmegaConf.register_new_resolver("delta_bench.flip_rate", flip_rate, replace=True)
