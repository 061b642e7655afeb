"""Handing out a command's arguments: its own, the site's, and the rest, which go to the cells."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.errors import UserError, unknown
from benchmark.planning.arguments import Arguments
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.composer import Composer
from benchmark.planning.launcher import KEYS, PREFIX, UNUSED, launcher_settings
from benchmark.planning.settings import Site, flatten, like, require_choice, resolved, usable_cores

log = logging.getLogger(__name__)

DEFAULT_PROFILE = "quick"
MOST_THREADS = 16
# Hydra's launchers, and the scheduler that does each one's job here.
LAUNCHERS = {"submitit_slurm": "slurm", "submitit_local": "local", "basic": "local"}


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
        return like(default, key, self.rest.pop(key)) if key in self.rest else default

    def name(self, group: str, default: str | None = None) -> str | None:
        """The chosen file of a config group."""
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
        """Cluster settings mean SLURM, unless a scheduler is named or they meet site=local."""
        named = self.name("site")
        defaults = self.catalogue.load("site", "local")
        in_file = dict(flatten(self.catalogue.load("site", named or "local")))
        in_file = resolved({key: None if key in UNUSED else x for key, x in in_file.items()})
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
            values[key] = like(defaults[key], key, value)
        if launcher := self.take("hydra/launcher"):
            require_choice("hydra/launcher", launcher, *LAUNCHERS)
            values["scheduler"] = LAUNCHERS[launcher]
        self.keys += [*defaults, *(PREFIX + key for key in KEYS)]
        for key in defaults.keys() & self.rest.keys():
            values[key] = like(defaults[key], key, self.rest.pop(key))
        in_all = values["launcher"] | values["typed_launcher"]
        if in_all and values["scheduler"] == "local":
            log.warning("hydra.launcher.* has no effect, since the scheduler is local")
        if values["max_jobs"] is None:
            values["max_jobs"] = in_all.get("array_parallelism")
        site = Site.from_values(values)
        self._cache_dir, self._download = site.cache_dir, site.download
        self._names_threads |= named not in (None, "local") and "threads" in in_file
        return site

    def with_all_cores(self, site: Site) -> Site:
        """A frozen network's pass shares out well. A number of threads that the user set stays."""
        if self._names_threads or site.scheduler != "local":
            return site
        return replace(
            site, threads=max(1, min(MOST_THREADS, usable_cores() // (site.workers or 1)))
        )

    def composer(self, default_profile: str = DEFAULT_PROFILE) -> Composer:
        """Ask for this last: it takes all the arguments that remain."""
        profile, extractor = self.required_name("profile", default_profile), self.name("extractor")
        return Composer(
            self.catalogue, profile, extractor, self.rest, self._cache_dir, self._download
        )


def _take_hydra_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key: values.pop(key) for key in list(values) if str(key).split(".")[0] == "hydra"}
