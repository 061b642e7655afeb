"""`hydra.launcher.*`: hydra-submitit-launcher's settings, checked against its own schema."""

import logging
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from benchmark.errors import UserError, unknown
from benchmark.planning.settings import as_list, flatten, require_count

log = logging.getLogger(__name__)

PREFIX = "hydra.launcher."
EXTRA = "additional_parameters"
KEYS = [one.name for one in fields(SlurmQueueConf) if one.name != "_target_"]
TEXT_KEYS = ("partition", "account", "qos", "constraint", "exclude", "gres", "comment", "name")
# Hydra's own folders. Its users set them out of habit, but a cell's files have a fixed place.
UNUSED = (f"{PREFIX}submitit_folder", "hydra.sweep.dir", "hydra.sweep.subdir", "hydra.run.dir")
# sbatch's options that the sweep must know, each with the setting to use in its place.
_OURS = {
    **{"time": "timeout_min", "partition": "partition", "job-name": "name"},
    **{"signal": "signal_delay_s", "array": "array_parallelism", "no-requeue": "max_num_timeout"},
    **dict.fromkeys(["output", "error"], "stderr_to_stdout"),
}
# These would hide a job from squeue, start a cell twice in it, or change what sbatch prints.
_UNWORKABLE = r"clusters?|nodes|ntasks.*|tasks-per-node|parsable|quiet|wait|test-only|wrap"
_LEAST = {
    **dict.fromkeys(["timeout_min", "cpus_per_task", "cpus_per_gpu", "array_parallelism"], 1),
    **dict.fromkeys(["mem_gb", "signal_delay_s", "max_num_timeout"], 0),
    **dict.fromkeys(["gpus_per_node", "gpus_per_task"], 0),
}


def launcher_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """From nested or dotted `hydra` keys. Each of `additional_parameters` gets a dotted key."""
    settings = {}
    for dotted, value in flatten(values):
        key = dotted.removeprefix(PREFIX)
        if dotted in UNUSED:
            log.warning("%s has no effect: a cell's files and logs go under results_dir", dotted)
        elif key == f"{EXTRA}.requeue" and value is False:
            raise UserError(f"{dotted} cannot be false. Use {PREFIX}max_num_timeout=0.")
        elif key.startswith(f"{EXTRA}."):
            settings[f"{EXTRA}.{_option(key.partition('.')[2])}"] = _one_line(
                dotted, _joined(value)
            )
        elif key in KEYS:
            settings[key] = _checked(key, value)
        elif not (value is None and dotted in ("hydra", "hydra.launcher")):  # an empty heading
            raise unknown("setting", dotted, [PREFIX + name for name in KEYS])
    return settings


def _option(name: str) -> str:
    option = name.replace("_", "-").lstrip("-")
    if option in _OURS:
        raise UserError(f"{PREFIX}{EXTRA} cannot hold {name}. Use {PREFIX}{_OURS[option]}.")
    if re.fullmatch(_UNWORKABLE, option):
        raise UserError(f"{PREFIX}{EXTRA} cannot hold {name}: a job is one process on this cluster")
    return _one_line(f"{PREFIX}{EXTRA}", option)


def _checked(key: str, value: Any) -> Any:
    if value is None:
        return None
    if key == "setup":
        return [str(command) for command in as_list(value)]
    value = _joined(value)
    if key in TEXT_KEYS and not isinstance(value, str):  # YAML reads 012345 as 5349
        raise UserError(f"{PREFIX}{key} was read as {value}. It is text: put it in quotes.")
    if key in _LEAST:
        require_count(PREFIX + key, value, _LEAST[key])
    if key in ("nodes", "tasks_per_node") and value != 1:
        raise UserError(f"{PREFIX}{key} must be 1: a cell is one process on one GPU")
    try:
        return _one_line(PREFIX + key, getattr(OmegaConf.merge(SlurmQueueConf, {key: value}), key))
    except OmegaConfBaseException as error:
        raise UserError(f"{PREFIX}{key}: {str(error).splitlines()[0]}") from error


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _one_line(key: str, value: Any) -> Any:
    """It goes on an #SBATCH line, and what followed a line break would be run."""
    if isinstance(value, str) and not value.isprintable():
        raise UserError(f"{key} must be one line of text, not {value!r}")
    return value
