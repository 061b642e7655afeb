"""The `key=value` command line, in Hydra's override grammar."""

import argparse
import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from benchmark.errors import UserError
from benchmark.planning.launcher import PREFIX, TEXT_KEYS
from benchmark.planning.settings import home_expanded

PATHS = ("inception_file", "mirror", "run", "images", "out_file")  # and any that ends in _dir
# A user's own loader may have these keys for something else.
MAYBE_PATHS = ("dataset.images", "dataset.labels")
MODELS = ("encoder", "generator", "judge_encoder")  # the last part of a key
NAME_LISTS = ("dataset.class_names", "classes")


@dataclass(frozen=True)
class Arguments:
    values: dict[str, Any]
    config_dir: Path | None = None
    multirun: bool = False
    swept: tuple[str, ...] = ()  # the keys that were written a,b or range(..), and not [a,b]


def parse_arguments(argv: Sequence[str] | None, command: str, usage: str | None) -> Arguments:
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmark.{command}",
        description=usage,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--config-dir", "-cd", metavar="DIR", help="a folder of your own configs")
    parser.set_defaults(multirun=False)
    if command == "train":
        parser.add_argument("--multirun", "-m", action="store_true", help="a cell for each of a,b")
    parsed = parser.parse_intermixed_args(argv)
    config_dir = home_expanded(parsed.config_dir) if parsed.config_dir else None
    settings = {key: (value, swept) for key, value, swept in map(_parse, parsed.settings)}
    values = {key: value for key, (value, _) in settings.items()}
    swept_keys = tuple(key for key, (_, swept) in settings.items() if swept)
    return Arguments(values, config_dir, parsed.multirun, swept_keys)


def parse_setting(text: str) -> tuple[str, Any]:
    """A leading + is allowed and means nothing: every key must already exist."""
    return _parse(text)[:2]


def _parse(text: str) -> tuple[str, Any, bool]:
    key, equals, value = text.partition("=")
    key = key.lstrip("+")
    if not key or not equals or not value:
        raise UserError(f"cannot read '{text}': write key=value, and lists as [a,b] without spaces")
    for_sbatch = (
        key.startswith(PREFIX) and key.removeprefix(PREFIX) in TEXT_KEYS and value != "null"
    )
    is_there = key in MAYBE_PATHS and os.path.lexists(home_expanded(value))
    is_model = key.rpartition(".")[2] in MODELS and ("@" in value or home_expanded(value).is_dir())
    if is_model or for_sbatch or key.endswith("_dir") or key in PATHS or is_there:
        # Hydra's grammar refuses `Fotos (1)` and `node[1-3]`, so these are taken as typed.
        return key, _unquoted(value), False
    if key in NAME_LISTS and value != "null":
        inner = value[1:-1] if value[0] + value[-1] == "[]" else value
        names = next(csv.reader([inner], skipinitialspace=True), [])
        return key, [_unquoted(name.strip()) for name in names], False
    try:
        override = OverridesParser.create().parse_override(f"key={value}")
        if override.is_sweep_override():
            return key, list(override.sweep_iterator()), True
    except HydraException as error:
        if key in MAYBE_PATHS:
            return key, value, False
        raise UserError(
            f"cannot read the value in '{text}'. Write lists as [a,b] without spaces, "
            "and put other text in quotes."
        ) from error
    return key, override.value(), False


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" else text
