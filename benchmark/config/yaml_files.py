"""Finding and reading the YAML files: the packaged ones, and the user's own from --config-dir."""

import logging
import re
import sys
from collections.abc import Sized
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import sweeps
from benchmark.config.library_defaults import with_defaults
from benchmark.config.settings import as_list, flatten
from benchmark.errors import UserError, unknown

log = logging.getLogger(__name__)

PACKAGED_DIR = Path(sweeps.__file__).resolve().parent
CODE_GROUPS = ("method", "dataset", "annotation", "extractor", "network")
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # PyYAML may be built without it.


class Catalogue:
    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder")
        # The user's files come first, so that no new built-in file can take the place of one.
        self._folders = [config_dir.resolve(), PACKAGED_DIR] if config_dir else [PACKAGED_DIR]
        self._announced: set[Path] = set()

    def make_importable(self) -> None:
        """Let Python find the user's modules, at the folder's top or beside their YAML files."""
        for top in self._folders[:-1]:
            folders = [x for x in (top, *(top / group for group in CODE_GROUPS)) if x.is_dir()]
            sys.path += [str(x) for x in folders if str(x) not in sys.path]

    def names(self, group: str) -> list[str]:
        files = [file for top in self._folders for file in (top / group).glob("[!.]*.yaml")]
        return sorted({file.stem for file in files})

    def own_file(self, group: str, name: str) -> Path | None:
        path = self._folders[0] / group / f"{name}.yaml"
        return path if self._folders[0] != PACKAGED_DIR and path.is_file() else None

    def own_values(self, group: str, name: str) -> dict[str, Any]:
        """Return what is written in the user's file, by dotted key."""
        path = self.own_file(group, name)
        return dict(flatten(yaml.load(path.read_bytes(), _FAST_LOADER) or {})) if path else {}

    def own_keys(self, group: str, name: str) -> set[str]:
        """Return the dotted keys that have a value in the user's file."""
        return {key for key, value in self.own_values(group, name).items() if value is not None}

    def load(self, group: str, name: str) -> dict[str, Any]:
        """Return a copy of the file's content, in which only ${default:...} is resolved."""
        if name not in self.names(group):
            raise unknown(group, name, self.names(group))
        paths = dict.fromkeys(top / group / f"{name}.yaml" for top in self._folders)
        path, *hidden = [path for path in paths if path.is_file()]
        if hidden and (group, name) == ("site", "local"):  # It holds every site's defaults.
            raise UserError(f"{path} has the name of a built-in {group}. Rename it.")
        if hidden and path not in self._announced:
            self._announced.add(path)
            log.warning("%s takes the place of the built-in %s of that name", path, group)
        return with_defaults(_compose(path, path.stat().st_mtime_ns))


@cache
def _compose(path: Path, modified_ns: int) -> dict[str, Any]:
    """Each state of a file is composed once, since Hydra takes a tenth of a second for it."""
    group, top = path.parent.name, path.parent.parent
    try:
        text = path.read_text(encoding="utf-8")
        is_global = re.search(r"^\W*#\s*@package\s+_global_", text, re.MULTILINE)
        if group == "site" and is_global and set(yaml.safe_load(text) or ()) - {"site", "defaults"}:
            raise UserError(f"remove the `# @package` line from {path}: its keys would be lost")
        if path.is_relative_to(PACKAGED_DIR) and "defaults:" not in text:  # It extends no other.
            return yaml.load(text, _FAST_LOADER)
        _refuse_clock_times(path)
        if "defaults" in text or "@package" in text:
            with initialize_config_dir(str(top), version_base="1.3"):
                config = compose(
                    overrides=[f"+{group}='{path.stem}'", "hydra.searchpath=[pkg://sweeps]"]
                )
        else:  # There is nothing to compose, and this is how Hydra reads one file.
            config = OmegaConf.create({group: OmegaConf.load(path)})
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    content = OmegaConf.to_container(config)
    if not isinstance(content, dict) or not isinstance(content.get(group), dict):
        raise UserError(f"{path} must hold `key: value` lines")
    return dict(content[group])


def _refuse_clock_times(path: Path, seen: tuple[Path, ...] = ()) -> None:
    """YAML reads 12:00:00 as 43200. The files that `path` extends are looked at too."""
    written = yaml.load(path.read_bytes(), yaml.BaseLoader)  # This keeps every value as text.
    written = written if isinstance(written, dict) else {}
    for key, value in flatten(written):
        if key.endswith("timeout_min") and re.fullmatch(r"[\d-]+(:\d+)+", str(value)):
            raise UserError(f"`{key}` in {path} is {value}. Write minutes: 720 is twelve hours.")
    for name in as_list(written.get("defaults")):
        if (base := path.parent / f"{name}.yaml").is_file() and base not in seen:
            _refuse_clock_times(base, (*seen, path))


def wrong_share(annotation: DictConfig, *, _root_: Any) -> float | None:
    """Return the expected share of wrong labels in balanced classes, if it is known."""
    rate, flips = annotation.get("rate"), annotation.get("flips")
    if not isinstance(rate, int | float):
        return None
    if not isinstance(flips, Sized):
        return rate
    classes = OmegaConf.select(_root_, "dataset._size_.classes")
    if not isinstance(classes, int) or classes < 1:
        _warn_once(
            "the dataset's file gives no `classes` under `_size_`, so Co-teaching gets the rate "
            "of the classes that flip, which is more than the share of wrong labels"
        )
        return rate
    return round(rate * len(flips) / classes, 12)


def flip_rate(annotation: DictConfig) -> float | None:
    """Return the rate of a built-in noise, whose transition matrix follows from it."""
    built_in = [f"delta_core.corruptions.{name}" for name in ("symmetric", "asymmetric")]
    return annotation.get("rate", 0.4) if annotation["_target_"] in built_in else None


def usual_shortlist(*, _root_: Any) -> int | None:
    many = with_defaults(dict.fromkeys(["above", "shortlist"], "${default:ManyClasses}"))
    classes = OmegaConf.select(_root_, "dataset._size_.classes")
    return many["shortlist"] if isinstance(classes, int) and classes > many["above"] else None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


OmegaConf.register_new_resolver("delta_bench.wrong_share", wrong_share, replace=True)
OmegaConf.register_new_resolver("delta_bench.flip_rate", flip_rate, replace=True)
OmegaConf.register_new_resolver("delta_bench.shortlist", usual_shortlist, replace=True)
