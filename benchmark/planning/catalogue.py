"""The config groups: the packaged ones, and the user's own from --config-dir."""

import copy
import json
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import sweeps
from benchmark.errors import UserError, unknown

PACKAGED_DIR = Path(sweeps.__file__).parent


class Catalogue:
    """Composes each file once, since a composition takes Hydra about a tenth of a second."""

    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder")
        self._user_dirs = [] if config_dir is None else [config_dir.resolve()]
        self._composed: dict[tuple[str, str], dict[str, Any]] = {}

    def names(self, group: str) -> list[str]:
        folders = [PACKAGED_DIR, *self._user_dirs]
        return sorted({file.stem for top in folders for file in (top / group).glob("[!.]*.yaml")})

    def load(self, group: str, name: str) -> dict[str, Any]:
        """A copy of the file's content, with its ${...} not yet resolved."""
        if (group, name) not in self._composed:
            self._composed[group, name] = self._compose(group, name)
        return copy.deepcopy(self._composed[group, name])

    def _compose(self, group: str, name: str) -> dict[str, Any]:
        if name not in self.names(group):
            raise unknown(group, name, self.names(group))
        paths = [top / group / f"{name}.yaml" for top in (PACKAGED_DIR, *self._user_dirs)]
        found = list(dict.fromkeys(path for path in paths if path.is_file()))
        if len(found) > 1:
            raise UserError(
                f"{found[1]} has the name of a built-in {group}, which wins. Rename it."
            )
        search = json.dumps([f"file://{top}" for top in self._user_dirs], ensure_ascii=False)
        try:
            with initialize_config_module("sweeps", version_base="1.3"):
                config = compose(overrides=[f"+{group}='{name}'", f"hydra.searchpath={search}"])
        except UnicodeDecodeError as error:
            raise UserError(f"{found[0]} is not UTF-8 text. Save it as UTF-8.") from error
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as e:
            raise UserError(f"cannot read {found[0]}: {' '.join(str(e).split())}") from e
        content = OmegaConf.to_container(config)
        if not isinstance(content, dict) or not isinstance(content.get(group), dict):
            raise UserError(f"{found[0]} must hold `key: value` lines")
        return dict(content[group])
