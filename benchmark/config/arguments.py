"""Parsing the `key=value` command line, and handing its values to the command, site and cells."""

import argparse
import csv
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from benchmark.config.composer import Composer
from benchmark.config.rendering import SWITCH, RenderingComposer
from benchmark.config.settings import coerce, flatten, home_expanded, require_choice, resolved
from benchmark.config.site import (
    KEYS,
    PREFIX,
    TEXT_KEYS,
    UNUSED,
    Site,
    launcher_settings,
    usable_cores,
)
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError, unknown

log = logging.getLogger(__name__)

# Any key that ends in _dir is a path too.
PATHS: tuple[str, ...] = ("inception_file", "mirror", "run", "images", "out_file", "decisions")
PATHS += ("samples", "predictions", "renderer")
# A user's own loader may have these keys for something else.
MAYBE_PATHS = ("dataset.images", "dataset.labels", "dataset.decisions")
# A key that names a model ends in one of these.
MODELS = ("encoder", "autoencoder", "generator", "guide", "judge_encoder", "model")
NAME_LISTS = ("dataset.class_names", "dataset.missing_labels", "classes")
AS_TYPED = (
    "dataset.file_column",
    "dataset.label_column",
    "dataset.group_column",
    "dataset.separator",
    "name",
)

# In braces only capitals count, since ${cache_dir} and ${oc.env:NAME} are Hydra's.
SHELL_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Z_][A-Z0-9_]*)\}")

DEFAULT_PROFILE = "quick"
MOST_THREADS = 16
# Hydra's launchers, and the scheduler that does each one's job here.
LAUNCHERS = {"submitit_slurm": "slurm", "submitit_local": "local", "basic": "local"}


@dataclass(frozen=True)
class Arguments:
    values: dict[str, Any]
    config_dir: Path | None = None
    multirun: bool = False
    swept: tuple[str, ...] = ()  # These keys were written as a,b or range(..), and not as [a,b].


def parse_arguments(argv: Sequence[str] | None, command: str, usage: str | None) -> Arguments:
    parser = argparse.ArgumentParser(
        prog=f"delta-bench {command}",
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
    settings = {key: (value, swept) for key, value, swept in map(parse_setting, parsed.settings)}
    values = {key: value for key, (value, _) in settings.items()}
    swept_keys = tuple(key for key, (_, swept) in settings.items() if swept)
    return Arguments(values, config_dir, parsed.multirun, swept_keys)


def parse_setting(text: str) -> tuple[str, Any, bool]:
    """Return the key, the value, and whether it is swept. A leading + means nothing."""
    key, equals, value = text.partition("=")
    key = key.lstrip("+")
    if not key or not equals or not value:
        raise UserError(f"cannot read '{text}': write key=value, and lists as [a,b] without spaces")
    for_sbatch = (
        key.startswith(PREFIX) and key.removeprefix(PREFIX) in TEXT_KEYS and value != "null"
    )
    is_there = key in MAYBE_PATHS and os.path.lexists(home_expanded(value))
    is_model = key.rpartition(".")[2] in MODELS and ("@" in value or home_expanded(value).is_dir())
    if is_model or for_sbatch or key.endswith("_dir") or key in PATHS + AS_TYPED or is_there:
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


class Request:
    def __init__(self, arguments: Arguments) -> None:
        self.catalogue = Catalogue(arguments.config_dir)
        self.catalogue.make_importable()
        self._cache_dir: Path | None = None
        self._download, self._names_threads = True, "threads" in arguments.values
        self.rest = dict(arguments.values)
        self.keys: list[str] = []
        self.names_a_place = any(
            key in ("site", "scheduler", "hydra/launcher") or key.startswith("hydra.launcher")
            for key in self.rest
        )

    def take(self, key: str, default: Any = None) -> Any:
        self.keys.append(key)
        return coerce(default, key, self.rest.pop(key)) if key in self.rest else default

    def name(self, group: str, default: str | None = None) -> str | None:
        """Take the name of the file that the user has chosen in a config group."""
        chosen = self.take(group)
        if chosen is None:
            return default
        if isinstance(chosen, list):
            raise UserError(f"{group}= takes one name, not {chosen}")
        self.catalogue.load(group, str(chosen))
        return str(chosen)

    def required_name(self, group: str, default: str | None = None) -> str:
        if (chosen := self.name(group, default)) is None:
            key = "+grid" if group == "grid" else group
            raise UserError(f"add {key}=NAME, out of: {', '.join(self.catalogue.names(group))}")
        return chosen

    def site(self) -> Site:
        """Build the site.

        Cluster settings imply SLURM, unless a scheduler or site=local is named.
        """
        named = self.name("site")
        defaults = self.catalogue.load("site", "local")
        in_file = dict(flatten(self.catalogue.load("site", named or "local")))
        in_file = resolved({key: _as_meant(key, x, named) for key, x in in_file.items()})
        values = defaults | {
            "launcher": launcher_settings(_take_hydra_keys(in_file)),
            "typed_launcher": launcher_settings(_take_hydra_keys(self.rest)),
        }
        if named != "local" and (values["launcher"] or values["typed_launcher"]):
            values["scheduler"] = "slurm"
        for key, value in in_file.items() if named else []:
            if key.split(".")[0] in ("launcher", *KEYS):
                raise UserError(f"`{key}` in site {named} belongs under `hydra: launcher:`")
            if key not in defaults:
                raise unknown(f"key in site {named}:", str(key), [*defaults, "hydra"])
            values[key] = coerce(defaults[key], key, value)
        if launcher := self.take("hydra/launcher"):
            require_choice("hydra/launcher", launcher, *LAUNCHERS)
            values["scheduler"] = LAUNCHERS[launcher]
        self.keys += [*defaults, *(PREFIX + key for key in KEYS)]
        chosen = {*self.rest, *(in_file if named not in (None, "local") else ())}
        for key in defaults.keys() & self.rest.keys():
            values[key] = coerce(defaults[key], key, self.rest.pop(key))
        in_all = values["launcher"] | values["typed_launcher"]
        if in_all and values["scheduler"] == "local":
            log.warning("hydra.launcher.* has no effect, since the scheduler is local")
        if values["max_jobs"] is None:
            values["max_jobs"] = in_all.get("array_parallelism")
        site = Site.from_values(values)
        measured: dict[str, Any] = site.measured_speeds()
        site = replace(site, **{key: x for key, x in measured.items() if key not in chosen})
        self._cache_dir, self._download = site.cache_dir, site.download
        self._names_threads |= named not in (None, "local") and "threads" in in_file
        return site

    def with_all_cores(self, site: Site) -> Site:
        """Give a frozen network every core, unless the user has set a number of threads."""
        if self._names_threads or site.scheduler != "local":
            return site
        ranks = int(os.environ.get("LOCAL_WORLD_SIZE", site.world_size))  # torchrun sets it.
        cores_each = usable_cores() // ((site.workers or 1) * ranks)
        return replace(site, threads=max(1, min(MOST_THREADS, cores_each)))

    def composer(self, default_profile: str = DEFAULT_PROFILE) -> Composer:
        """Call this last, since it takes all the arguments that remain."""
        profile, extractor = self.required_name("profile", default_profile), self.name("extractor")
        kind = RenderingComposer if self.take(SWITCH, False) else Composer
        return kind(self.catalogue, profile, extractor, self.rest, self._cache_dir, self._download)


def _as_meant(key: str, value: Any, site: str | None) -> Any:
    """Fill in $NAME or ${NAME} in a site file's path, as a shell would."""

    def variable(match: re.Match[str]) -> str:
        if not (found := os.environ.get(name := match[1] or match[2])):
            raise UserError(f"`{key}` in site {site} uses ${name}, which is not set here")
        return found

    if isinstance(value, str) and str(key).endswith(("_dir", "_file")) and key not in UNUSED:
        return SHELL_VARIABLE.sub(variable, value)
    return None if key in UNUSED else value


def _take_hydra_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key: values.pop(key) for key in list(values) if str(key).split(".")[0] == "hydra"}
