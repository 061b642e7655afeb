"""What a method's YAML file can be told about the labels, as ${delta_bench.NAME:...}."""

from collections.abc import Sized
from typing import Any

from omegaconf import DictConfig, OmegaConf


def wrong_share(annotation: DictConfig, *, _root_: Any) -> float | None:
    """The expected share of wrong labels if the classes are balanced; None if it is not known."""
    rate, flips = annotation.get("rate"), annotation.get("flips")
    if not isinstance(rate, int | float):
        return None
    if not isinstance(flips, Sized):
        return rate
    classes = OmegaConf.select(_root_, "dataset._size_.classes")
    return round(rate * len(flips) / classes, 12) if isinstance(classes, int) and classes else None


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("delta_bench.wrong_share", wrong_share, replace=True)
