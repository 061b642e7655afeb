"""The time, memory, tasks and GPUs that a job asks for."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any

from benchmark.config.cell import Cell
from benchmark.config.site import PREFIX, Site, launcher_settings, nodes_and_tasks
from benchmark.errors import UserError, unknown
from benchmark.runs.estimates import Estimate
from benchmark.runs.slurm_jobs import call

Resources = dict[str, Any]
A100 = "gpu:a100:1"
TIME_MARGIN, START_MINUTES = 1.5, 20
UNKNOWN_MINUTES = 24 * 60
LONGEST_MINUTES = 48 * 60  # A QOS often allows no more, and a requeue costs only a wait.
WARNING_SECONDS = 300
LEAST_REQUEUES = 20
BASE_MEMORY_GB, UNKNOWN_MEMORY_GB = 8, 32  # The base holds torch, CUDA and the metrics.
MEMORY_COPIES = 8  # Saving copies a checkpoint thrice, and the samples' noise takes more.
REPORT_MINUTES, REPORT_MEMORY_GB = 20, 4
# A job can ask in only one of each row's ways. The first is ours, and gives way to the others.
_GPUS = ("gres", "gpus_per_node", "gpus_per_task", "gpus", "gpus_per_socket")
_MEMORY = ("mem_gb", "mem_per_cpu", "mem_per_gpu", "mem")
_CPUS = ("cpus_per_task", "cpus_per_gpu")
# sbatch would let these variables beat our settings. They are hidden from it, and used as defaults.
_FROM_SHELL = {"account": "SBATCH_ACCOUNT", "partition": "SBATCH_PARTITION", "qos": "SBATCH_QOS"}


@dataclass(frozen=True)
class Partitions:
    limit_minutes: dict[str, float]
    default: str | None
    known: bool = True  # It is false where no cluster could be asked.

    @classmethod
    def read(cls) -> "Partitions":
        rows = [line.split("|") for line in call("sinfo", "--all", "-h", "-o", "%P|%l").split()]
        limits = {name.rstrip("*"): parse_minutes(limit) for name, limit in rows}
        return cls(limits, next((name[:-1] for name, _ in rows if name.endswith("*")), None))

    def limits(
        self, partition: str | None, setting: str = "hydra.launcher.partition"
    ) -> dict[str, float]:
        """Look up the time limit of each partition in a list with commas, or of the default one."""
        # With no default, a site's plugin picks one, or sbatch refuses.
        if partition is None or not self.known:
            return {self.default: self.limit_minutes[self.default]} if self.default else {}
        for name in (names := partition.split(",")):
            if name not in self.limit_minutes:
                raise unknown(setting, name, self.limit_minutes)
        return {name: self.limit_minutes[name] for name in names}


def parse_minutes(text: str) -> float:
    """Read sinfo's [days-][hours:]minutes:seconds, or a word for no limit."""
    if text.lower() in ("infinite", "unlimited", "n/a"):
        return math.inf
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)):
        raise UserError(f"cannot read sinfo's time limit '{text}'")
    days, hours, minutes, _ = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes


def cell_resources(cell: Cell, site: Site, estimate: Estimate, partitions: Partitions) -> Resources:
    """Our settings give way to the site's, those to the method's, and all to the typed ones."""
    if site.device not in ("auto", "cpu", "cuda", "cuda:0"):
        raise UserError(f"a job's one GPU is cuda:0, not {site.device}. Leave `device` out.")
    if site.device == "cuda:0" and site.world_size > 1:
        raise UserError("each of a job's tasks needs a GPU of its own. Leave `device` out.")
    of_method = launcher_settings({"hydra.launcher": cell.method.declares.launcher})
    theirs = dict(site.launcher), of_method, dict(site.typed_launcher)
    nodes, tasks = nodes_and_tasks(_layered(*theirs), site.world_size)
    ours = {
        "gres": None if site.device == "cpu" else A100,
        "cpus_per_task": max(2, site.threads),
        "mem_gb": tasks * _memory_gb(estimate),
    }
    asked, seconds = _layered(ours, *theirs), estimate.seconds(cell.training.steps)
    if site.world_size > 1:
        asked = _with_a_gpu_each(asked, nodes, tasks) | {"nodes": nodes, "tasks_per_node": tasks}
        seconds = seconds and seconds / site.world_size
    return _timed(asked, seconds, partitions)


def _with_a_gpu_each(asked: Resources, nodes: int, tasks: int) -> Resources:
    """A site's file usually asks for one GPU of some type, as in `gpu:a100:1` or `a100:1`."""

    def at_least(count: int, request: object) -> str:
        *kind, last = str(request).split(":")
        kind, given = (kind, int(last)) if last.isdigit() else ([*kind, last], 1)
        return ":".join([*kind, str(max(count, given))])

    def raised(key: str, value: Any) -> Any:
        if key == "gres":
            each = str(value).split(",")
            return ",".join(at_least(tasks, x) if x.split(":")[0] == "gpu" else x for x in each)
        count = {"gpus_per_node": tasks, "gpus": nodes * tasks}.get(key)
        return at_least(count, value) if count else value

    # SLURM hides a task's own GPU from the other tasks, and NCCL then fails.
    for key in [key for key in asked if _plain(key) == "gpus_per_task" and asked[key]]:
        *kind, each = at_least(1, asked[key]).split(":")
        by_node = {key.replace("task", "node"): ":".join([*kind, str(int(each) * tasks)])}
        asked = {name: x for name, x in asked.items() if name != key} | by_node
    return {key: value and raised(_plain(key), value) for key, value in asked.items()}


def report_resources(site: Site, partitions: Partitions) -> Resources:
    """The report's job has the cells' account and other settings, but one core and no GPU."""
    asked = _layered(dict(site.launcher), dict(site.typed_launcher))
    memory_gb = None if asked.get("mem_gb", 1) is None else REPORT_MEMORY_GB  # Some forbid --mem.
    dropped = {*_GPUS, *_MEMORY, *_CPUS, "constraint", "exclusive", "gres_flags", "gpu_bind"}
    dropped |= {"nodes", "tasks_per_node"}
    asked = {key: value for key, value in asked.items() if _plain(key) not in dropped}
    if site.report_partition is not None:
        partitions.limits(str(site.report_partition), setting="report_partition")
        asked |= {"partition": str(site.report_partition), "qos": None}
    minutes = min([REPORT_MINUTES, *partitions.limits(asked.get("partition")).values()])
    small = {"cpus_per_task": 1, "mem_gb": memory_gb, "signal_delay_s": 0}
    return asked | small | {"timeout_min": int(minutes), "max_num_timeout": 0}


def _layered(*layers: Resources) -> Resources:
    asked = {key: os.environ[name] for key, name in _FROM_SHELL.items() if os.environ.get(name)}
    for layer in layers:
        for ways in (_GPUS, _MEMORY, _CPUS):
            if any(_plain(key) in ways and value is not None for key, value in layer.items()):
                asked = {key: value for key, value in asked.items() if _plain(key) not in ways}
        asked |= layer
    return asked


def _plain(key: str) -> str:
    """Give a setting and its namesake in additional_parameters the same name."""
    return key.rpartition(".")[2].replace("-", "_")


def _memory_gb(estimate: Estimate) -> int:
    if (work := estimate.work) is None:
        return UNKNOWN_MEMORY_GB
    held_bytes = work.checkpoint_bytes + work.images_bytes + work.samples_bytes
    return BASE_MEMORY_GB + round(MEMORY_COPIES * held_bytes / 1e9)


def _timed(asked: Resources, seconds: float | None, partitions: Partitions) -> Resources:
    limits = partitions.limits(asked.get("partition"))
    needed = UNKNOWN_MINUTES if seconds is None else TIME_MARGIN * seconds / 60 + START_MINUTES
    minutes = asked.get("timeout_min") or math.ceil(min(needed, LONGEST_MINUTES, *limits.values()))
    if limits and minutes > (most := max(limits.values())):
        raise UserError(
            f"{PREFIX}timeout_min={minutes} is above the {most:.0f} minutes that partition "
            f"{','.join(limits)} allows, so the jobs would never start.\n"
            "Lower it or leave it out: a cell that needs longer saves and is requeued."
        )
    if (warning := asked.get("signal_delay_s")) is None:
        warning = min(WARNING_SECONDS, minutes * 60 // 4)
    if warning >= minutes * 60:
        raise UserError(
            f"{PREFIX}signal_delay_s={warning} would stop a job of {minutes} minutes at its start. "
            "Lower it or leave it out."
        )
    if (requeues := asked.get("max_num_timeout")) is None:
        requeues = max(LEAST_REQUEUES, math.ceil(3 * needed / minutes))
    return asked | {"timeout_min": minutes, "signal_delay_s": warning, "max_num_timeout": requeues}
