"""The settings of a machine: its folders, its device, and what its SLURM jobs ask for."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import platformdirs
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from benchmark.config.settings import (
    as_list,
    coerce,
    flatten,
    home_expanded,
    require_choice,
    require_count,
)
from benchmark.errors import UserError, unknown

log = logging.getLogger(__name__)

SPEEDS = ("bfloat16_tflops", "float32_tflops")
PREFIX = "hydra.launcher."
EXTRA = "additional_parameters"
KEYS = [one.name for one in fields(SlurmQueueConf) if one.name != "_target_"]
TEXT_KEYS = ("partition", "account", "qos", "constraint", "exclude", "gres", "comment", "name")
# Hydra's own folders. Its users set them out of habit, but a cell's files have a fixed place.
UNUSED = (f"{PREFIX}submitit_folder", "hydra.sweep.dir", "hydra.sweep.subdir", "hydra.run.dir")
# The sweep must know these options of sbatch, so each has a setting to use in its place.
_OURS = {
    **{"time": "timeout_min", "partition": "partition", "job-name": "name"},
    **{"signal": "signal_delay_s", "array": "array_parallelism", "no-requeue": "max_num_timeout"},
    **dict.fromkeys(["output", "error"], "stderr_to_stdout"),
}
# These would hide a job from squeue, start a cell twice in it, or change what sbatch prints.
_UNWORKABLE = r"clusters?|nodes|ntasks.*|tasks-per-node|parsable|quiet|wait|test-only|wrap"
_LEAST = {
    **dict.fromkeys(["timeout_min", "cpus_per_task", "cpus_per_gpu", "array_parallelism"], 1),
    **dict.fromkeys(["nodes", "tasks_per_node"], 1),
    **dict.fromkeys(["mem_gb", "signal_delay_s", "max_num_timeout"], 0),
    **dict.fromkeys(["gpus_per_node", "gpus_per_task"], 0),
}


def thread_limit() -> int | None:
    """Read OMP_NUM_THREADS, which may list a number for each level. Nonsense is ignored."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(first) or None) if first.isdecimal() else None


def usable_cores() -> int:
    """Count the cores that the defaults of `threads` and `workers` share out."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, thread_limit() or sys.maxsize)


@dataclass(frozen=True)
class Site:
    """A site says where and how cells run, and enters no id. sweeps/site/local.yaml explains it."""

    results_dir: Path
    reports_dir: Path
    cache_dir: Path
    data_dir: Path
    device: str
    precision: str
    deterministic: bool
    threads: int
    workers: int | None
    checkpoint_seconds: float | None
    log_every_steps: int
    micro_batch: int | None = None
    compile: bool = False
    download: bool = True
    mirror: str | None = None
    inception_file: Path | None = None
    dinov2_dir: Path | None = None
    scheduler: str = "local"
    max_jobs: int | None = None
    report_partition: str | None = None
    bfloat16_tflops: float = 100.0
    float32_tflops: float = 15.0
    # These are hydra.launcher.*. A method's win over the site file's, and typed ones over both.
    launcher: Mapping[str, Any] = field(default_factory=dict, hash=False)
    typed_launcher: Mapping[str, Any] = field(default_factory=dict, hash=False)
    review_images: int | None = None
    world_size: int = 1
    tensorboard: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise UserError(f"device must be auto, cpu, cuda or cuda:N, not {self.device}")
        require_choice("precision", self.precision, "auto", "float32", "bfloat16")
        require_count("threads", self.threads)
        require_count("world_size", self.world_size)
        require_count("log_every_steps", self.log_every_steps)
        require_choice("scheduler", self.scheduler, "local", "slurm")
        for key in SPEEDS:
            if getattr(self, key) <= 0:
                raise UserError(f"{key} must be positive, not {getattr(self, key)}")
        for key in ("workers", "micro_batch", "max_jobs", "review_images"):
            if getattr(self, key) is not None:
                require_count(key, getattr(self, key))
        seconds = self.checkpoint_seconds
        if seconds is not None and coerce(0.0, "checkpoint_seconds", seconds) < 0:
            raise UserError(f"checkpoint_seconds cannot be negative: {seconds}")
        if self.mirror is not None and not re.match(r"https?://.", str(self.mirror)):
            raise UserError(f"mirror must be an http or https address, not {self.mirror}")
        nodes_and_tasks({**self.launcher, **self.typed_launcher}, self.world_size)

    @property
    def gpu_report(self) -> Path:
        return self.results_dir / "gpu_report.json"

    def measured_speeds(self) -> dict[str, float]:
        """Read the speeds that `delta-bench gpu` has found, if it has run on a GPU."""
        try:
            found = json.loads(self.gpu_report.read_bytes())["site"]
            return {key: float(found[key]) for key in SPEEDS if key in found}
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{self.gpu_report} is damaged. Delete it.") from error

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Site":
        cache = values["cache_dir"] or platformdirs.user_cache_dir("delta-bench")
        folders = {
            **{key: values[key] for key in ("results_dir", "reports_dir")},
            "cache_dir": cache,
            "data_dir": values["data_dir"] or Path(str(cache)) / "data",
        }
        paths = {key: home_expanded(str(text)) for key, text in folders.items()}
        for key, path in paths.items():
            if os.path.lexists(path) and not path.is_dir():
                raise UserError(f"{key}={path} is not a folder")
        named = [key for key in ("inception_file", "dinov2_dir") if values.get(key)]
        paths |= {key: home_expanded(str(values[key])) for key in named}
        return cls(**{**values, **paths})


def nodes_and_tasks(launcher: Mapping[str, Any], world_size: int) -> tuple[int, int]:
    """Return a job's nodes and its tasks on each. Either follows from the other."""
    tasks = launcher.get("tasks_per_node")
    nodes = launcher.get("nodes") or max(1, world_size // (tasks or world_size))
    if nodes * (tasks := tasks or world_size // nodes) != world_size:
        raise UserError(
            f"{PREFIX}nodes times tasks_per_node must be {world_size}, which is world_size"
        )
    return nodes, tasks


def launcher_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Read nested or dotted `hydra` keys. Each of `additional_parameters` gets a dotted key."""
    settings = {}
    for dotted, value in flatten(values):
        key = dotted.removeprefix(PREFIX)
        if dotted in UNUSED:
            log.warning("%s has no effect: a cell's files and logs go under results_dir", dotted)
        elif key == f"{EXTRA}.requeue" and value is False:
            raise UserError(f"{dotted} cannot be false. Use {PREFIX}max_num_timeout=0.")
        elif key.startswith(f"{EXTRA}."):
            option = _option(key.partition(".")[2])
            settings[f"{EXTRA}.{option}"] = _one_line(dotted, _joined(value))
        elif key in KEYS:
            settings[key] = _checked(key, value)
        # An empty heading is harmless.
        elif not (value is None and dotted in ("hydra", "hydra.launcher")):
            raise unknown("setting", dotted, [PREFIX + name for name in KEYS])
    return settings


def _option(name: str) -> str:
    option = name.replace("_", "-").lstrip("-")
    if option in _OURS:
        raise UserError(f"{PREFIX}{EXTRA} cannot hold {name}. Use {PREFIX}{_OURS[option]}.")
    if re.fullmatch(_UNWORKABLE, option):
        raise UserError(f"{PREFIX}{EXTRA} cannot hold {name}: a job is one cell on this cluster")
    return _one_line(f"{PREFIX}{EXTRA}", option)


def _checked(key: str, value: Any) -> Any:
    if value is None:
        return None
    if key == "setup":
        return [str(command) for command in as_list(value)]
    value = _joined(value)
    if key in TEXT_KEYS and not isinstance(value, str):  # YAML reads 012345 as 5349.
        raise UserError(f"{PREFIX}{key} was read as {value}. It is text: put it in quotes.")
    if key in _LEAST:
        require_count(PREFIX + key, value, _LEAST[key])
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
