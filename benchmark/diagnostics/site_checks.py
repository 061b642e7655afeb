"""The checks of `doctor`. Each returns what it found, or raises an error that gives the fix."""

import getpass
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch

from benchmark.config.arguments import Arguments
from benchmark.config.cell import Cell, settings_id
from benchmark.config.plan import Plan, plan_grid
from benchmark.datasets.loading import load_data
from benchmark.errors import UnavailableError, UserError
from benchmark.launch.dispatch import execute
from benchmark.launch.pool import slots
from benchmark.launch.preflight import preflight
from benchmark.launch.slurm.resources import Partitions, parse_minutes
from benchmark.launch.slurm.sbatch import sbatch_options
from benchmark.reporting.status_table import describe, disk_bytes
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.records import read_result
from benchmark.runs.slurm_jobs import SlurmError, call, controller_answers
from benchmark.runs.status import folders_of, read_statuses_anyhow
from benchmark.support.files import file_lock, nearest_existing, require_flock
from benchmark.support.terminal import counted, size_text
from benchmark.training.gpu_driver import driver_version, why_no_gpu
from benchmark.training.runtime import devices

# A GPU holds a checkpoint's tensors, and as much again for gradients and one image's activations.
GPU_CHECKPOINTS = 2
TRIAL_TRAINING_SECONDS, TRIAL_LEAST_STEPS, TRIAL_MOST_STEPS = 60, 20, 500
TRIAL_EVALUATION = {"classes": 2, "samples_per_class": 20, "accuracy_images": 10}


def checks(plan: Plan) -> dict[str, Callable[[Plan], str]]:
    here = {"torch": torch_suits, "GPU": gpu_memory, "disk": disk, "locks": locks}
    cluster = {"SLURM": slurm_accepts} if plan.site.scheduler == "slurm" else {}
    return {**here, **cluster, "data": data_loads, "weights": cells_build}


def torch_suits(plan: Plan) -> str:
    """A login node's driver says nothing about the other nodes', so only a trial checks those."""
    try:
        import torchvision
    except (ImportError, RuntimeError, AttributeError) as error:
        raise UserError(
            f"torchvision does not load beside torch {torch.__version__} ({error}).\n"
            "Install them together: pip install --force-reinstall torch torchvision"
        ) from error
    wants_gpu_here = plan.site.scheduler == "local" and plan.site.device != "cpu"
    if wants_gpu_here and not torch.cuda.is_available() and driver_version():
        raise UserError(why_no_gpu())
    built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    if _jobs_want_gpus(plan) and not torch.version.cuda:
        raise UserError(
            f"the jobs ask for GPUs, but torch {torch.__version__} was built without CUDA.\n"
            "Run `make install TORCH=cu126`, or write device=cpu."
        )
    return f"{torch.__version__}, built for {built}, with torchvision {torchvision.__version__}."


def gpu_memory(plan: Plan) -> str:
    if _jobs_want_gpus(plan):
        return "not checked from here. trial=true tries a node's GPU and its driver."
    if (names := devices(plan.site.device)) == ["cpu"]:
        return "none is used, so the cells run on the CPU."
    slots(plan.site, names)  # This refuses fewer GPUs than ranks.
    works = filter(None, (one.work for one in map(Estimator(plan.site), plan.cells)))
    needed = max((GPU_CHECKPOINTS * x.checkpoint_bytes + x.images_bytes for x in works), default=0)
    found = []
    for name in names:
        free, total = torch.cuda.mem_get_info(name)
        card = f"{name} ({torch.cuda.get_device_name(name)})"
        found.append(f"{card} has {size_text(free)} free of {size_text(total)}")
        if free < needed:
            raise UserError(
                f"{found[-1]}, and a cell needs at least {size_text(needed)}.\n"
                "Free it, name another with device=cuda:N, or lower method.network.width."
            )
    return f"{'; '.join(found)}."


def _jobs_want_gpus(plan: Plan) -> bool:
    return plan.site.scheduler == "slurm" and plan.site.device != "cpu"


def disk(plan: Plan) -> str:
    site = plan.site
    for key in ("results_dir", "reports_dir", "cache_dir"):
        folder = nearest_existing(getattr(site, key))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UserError(f"cannot write into {folder}.\nName another {key}.")
    rows = describe(read_statuses_anyhow(folders_of(plan)), Estimator(site))
    at_once = site.max_jobs if site.scheduler == "slurm" else site.workers or site.max_jobs or 1
    _, needed = disk_bytes([row for row in rows if row["state"] != "done"], at_once)
    free = shutil.disk_usage(nearest_existing(site.results_dir)).free
    found = f"{site.results_dir} has {size_text(free)} free, and needs up to {size_text(needed)}."
    if free < needed:
        raise UserError(f"{found}\nFree some, lower max_jobs, or name another results_dir.")
    return f"{found} A quota is not checked."


def locks(plan: Plan) -> str:
    with tempfile.TemporaryDirectory(dir=nearest_existing(plan.site.results_dir)) as folder:
        if sys.platform != "win32":
            require_flock(Path(folder, "lock"))
        with file_lock(Path(folder, "lock"), "a trial lock"):
            return f"files in {plan.site.results_dir} can be locked."


def slurm_accepts(plan: Plan) -> str:
    """sbatch judges each request without queueing it. Two faults that it lets pass come first."""
    if not controller_answers():
        raise UserError("no controller answers.\nRun this on a login node, or write site=local.")
    options = sbatch_options(plan.cells, plan.site, partitions := Partitions.read())
    for asked in (kinds := dict.fromkeys(map(tuple, options.values()))):
        named = dict(option.removeprefix("--").partition("=")[::2] for option in asked)
        if partition := named.get("partition", partitions.default):
            _require_up(partition)
        if int(named["time"]) > (most := _most_minutes(named.get("account"), named.get("qos"))):
            raise UserError(
                f"a job asks for {named['time']} minutes, over your account's or QOS's limit.\n"
                f"Write hydra.launcher.timeout_min={most:.0f}. A longer cell is then requeued."
            )
        try:
            call("sbatch", "--test-only", *asked, "--wrap=true")
        except SlurmError as error:
            raise UserError(
                f"{str(error).splitlines()[0]}\nThe job asks for {' '.join(asked)}\nSet what your "
                "cluster needs: hydra.launcher.partition, .account, .qos, .gres or .mem_gb."
            ) from error
    return f"sbatch would accept the cells' {counted(len(kinds), 'kind')} of job."


def _require_up(partition: str) -> None:
    if "up" not in (states := call("sinfo", "-h", "-p", partition, "-o", "%a").split()):
        raise UserError(
            f"partition {partition} is {'/'.join(states)}, so no job would start.\n"
            "Name another hydra.launcher.partition."
        )


def _most_minutes(account: str | None, qos: str | None) -> float:
    """A QOS's limit wins over an account's. With no account named, the user's widest counts."""

    def limit(*query: str) -> float:
        try:
            rows = call("sacctmgr", "-n", "-P", "show", *query, "format=MaxWall").splitlines()
        except SlurmError:  # The site keeps no accounts.
            return math.inf
        return max((parse_minutes(row or "unlimited") for row in rows), default=math.inf)

    if qos and (of_qos := limit("qos", qos)) < math.inf:
        return of_qos
    return limit("assoc", f"user={getpass.getuser()}", *[f"account={account}"] * bool(account))


def data_loads(plan: Plan) -> str:
    cells = {settings_id(cell.dataset.settings()): cell for cell in plan.cells}
    found, lacking = [], []
    for cell in cells.values():
        try:
            images = len(load_data(cell, plan.site.data_dir, plan.site).train)
            found.append(f"{cell.dataset.name} has {images:,} training images")
        except UnavailableError as error:
            if cell.dataset.name not in plan.optional_datasets:
                lacking.append(str(error))
            found.append(f"{cell.dataset.name} is missing, and will be left out")
    if lacking:
        raise UserError("\n".join(lacking))
    return f"{'; '.join(found)}."


def cells_build(plan: Plan) -> str:
    """Build the cells as a sweep first does. That trains the judge, unless it is cached."""
    preflight(plan.cells, plan.site, optional_datasets=plan.optional_datasets)
    return "the extractor and any pretrained networks load."


def trial(plan: Plan, arguments: Arguments) -> str:
    """Run a short cell. Its result stays among the others, where the estimates find its speed."""
    cell = trial_cell(plan, arguments)
    short = replace(plan, cells=[cell], wait=True, confirm=False, writes_report=False)
    with redirect_stdout(sys.stderr):
        execute(short)
    folder = RunFolder(plan.site.results_dir, cell)
    if (path := folder.result()) is None:
        (status,) = read_statuses_anyhow([folder])
        raise UserError(f"{cell.title} did not finish: {status.reason}\nSee {folder.path}.")
    result, work = read_result(path), Estimator(plan.site)(cell).work
    seconds, hardware = result["seconds"]["training"] / result["steps"], result["hardware"]
    lines = [
        f"{cell.title} took {seconds:.3g} s a step on {hardware['gpu'] or hardware['cpu']}.",
        f"The estimates for {cell.method.name} on {cell.dataset.name} now use that.",
    ]
    if work and seconds and hardware["gpu"]:
        tflops = work.step_flop / (seconds * plan.site.world_size) / 1e12
        setting = f"{result['runtime']['precision']}_tflops={tflops:.3g}"
        lines.append(f"For other cells with this network, write {setting}.")
    return "\n".join(lines)


def trial_cell(plan: Plan, arguments: Arguments) -> Cell:
    """Shorten the cell with the slowest step, and give it a seed that has no result yet."""
    estimate = Estimator(plan.site)
    cells = [cell for cell in plan.cells if cell.dataset.name not in plan.optional_datasets]
    slowest = max(cells, key=lambda cell: work.step_flop if (work := estimate(cell).work) else 0)
    steps = round(TRIAL_TRAINING_SECONDS / (estimate(slowest).step_seconds or math.inf))
    on_gpu = _jobs_want_gpus(plan) or devices(plan.site.device) != ["cpu"]
    if not on_gpu and estimate(slowest).basis != "measured":
        steps = 0  # The estimate assumes a GPU.
    values = {f"evaluation.{key}": value for key, value in TRIAL_EVALUATION.items()}
    values["steps"] = min(max(steps, TRIAL_LEAST_STEPS), TRIAL_MOST_STEPS, slowest.training.steps)
    typed = {**arguments.values, **values, "profile": slowest.profile}
    shortened = plan_grid(replace(arguments, values=typed), plan.name).cells
    cell = next(x for x in shortened if x.coordinates == slowest.coordinates)
    seeded = (replace(cell, seed=seed) for seed in count())
    return next(x for x in seeded if not RunFolder(plan.site.results_dir, x).result())
