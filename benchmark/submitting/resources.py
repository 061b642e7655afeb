"""What a job asks SLURM for, in hydra-submitit-launcher's terms."""

import math
import os
from typing import Any

from benchmark.errors import UserError
from benchmark.planning.cell import Cell
from benchmark.planning.launcher import PREFIX, launcher_settings
from benchmark.planning.settings import Site
from benchmark.runs.estimates import Estimate
from benchmark.slurm.partitions import Partitions

Resources = dict[str, Any]

A100 = "gpu:a100:1"
TIME_MARGIN, START_MINUTES = 1.5, 20
UNKNOWN_MINUTES = 24 * 60
LONGEST_MINUTES = 48 * 60  # a QOS often allows no more, and a requeue costs only a wait
WARNING_SECONDS = 300
LEAST_REQUEUES = 20
BASE_MEMORY_GB, UNKNOWN_MEMORY_GB = 8, 32  # the first holds torch, CUDA and the metrics
MEMORY_COPIES = 8  # saving copies a checkpoint thrice; the samples' noise is two float32 copies
REPORT_MINUTES, REPORT_MEMORY_GB = 20, 4

# A job can ask in only one of each row's ways. The first is ours, and gives way to the others.
_GPUS = ("gres", "gpus_per_node", "gpus_per_task", "gpus", "gpus_per_socket")
_MEMORY = ("mem_gb", "mem_per_cpu", "mem_per_gpu", "mem")
_CPUS = ("cpus_per_task", "cpus_per_gpu")
# sbatch would let these variables beat our settings. They are hidden from it, and used as defaults.
_FROM_SHELL = {"account": "SBATCH_ACCOUNT", "partition": "SBATCH_PARTITION", "qos": "SBATCH_QOS"}


def cell_resources(cell: Cell, site: Site, estimate: Estimate, partitions: Partitions) -> Resources:
    """Ours, then the site's, the method's and the command line's; a later one wins."""
    if site.device not in ("auto", "cpu", "cuda", "cuda:0"):
        raise UserError(f"a job's one GPU is cuda:0, not {site.device}. Leave `device` out.")
    of_method = launcher_settings({"hydra.launcher": cell.method.hints.get("_launcher_", {})})
    ours = {
        "gres": None if site.device == "cpu" else A100,
        "cpus_per_task": max(2, site.threads),
        "mem_gb": _memory_gb(estimate),
    }
    asked = _layered(ours, dict(site.launcher), of_method, dict(site.typed_launcher))
    return _timed(asked, estimate.seconds(cell.training.steps), partitions)


def report_resources(site: Site, partitions: Partitions) -> Resources:
    """The cells' account and so on, but one core and no GPU."""
    asked = _layered(dict(site.launcher), dict(site.typed_launcher))
    memory_gb = None if asked.get("mem_gb", 1) is None else REPORT_MEMORY_GB  # some forbid --mem
    dropped = {*_GPUS, *_MEMORY, *_CPUS, "constraint", "exclusive", "gres_flags", "gpu_bind"}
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
    """The same for a setting and for its namesake in additional_parameters."""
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
