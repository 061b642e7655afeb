"""One call of sbatch, through submitit."""

import io
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError
from submitit.helpers import clean_env
from submitit.slurm.slurm import _make_sbatch_string

from benchmark.config.cell import Cell
from benchmark.config.site import EXTRA, Site
from benchmark.errors import UserError
from benchmark.launch.slurm.resources import Partitions, Resources, cell_resources
from benchmark.runs.estimates import Estimator
from benchmark.runs.slurm_jobs import Job, SlurmError, cancel, read_queue

_RENAMED = {"timeout_min": "time", "tasks_per_node": "ntasks_per_node"}
_NOT_SBATCHS = ("name", "mem_gb", "max_num_timeout", "array_parallelism")
_OF_ONE_JOB = ("--job-name", "--output", "--error")
_FINDING_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_OF_AN_ALLOCATION = ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES")


class RefusedError(UserError):
    """sbatch did not take the job. The message is sbatch's own."""

    @property
    def is_submit_limit(self) -> bool:
        return bool(re.search(r"Submit(ted)?Job|temporarily un", str(self)))


def check_path(results_dir: Path) -> None:
    """SLURM reads % and a backslash in a log's path as codes, and PYTHONPATH is split at colons."""
    text = str(results_dir.resolve())
    if re.search(r"[%\\:]", text) or not text.isprintable():
        raise UserError(
            f"SLURM jobs cannot use {text}: it has %, :, \\ or a control character in it.\n"
            "Name another results_dir."
        )


def sbatch(
    task: Callable[..., None],
    arguments: Sequence[Any],
    name: str,
    folder: Path,
    resources: Resources,
    after: Sequence[str],
    code: Sequence[Path],
) -> tuple[Job, Path]:
    """Submit a job that waits for the ids in `after`, and return it with the path of its log."""
    executor = SlurmExecutor(folder, resources["max_num_timeout"], python=_python(code))
    parameters = sbatch_parameters(resources, name, after)
    executor.update_parameters(**parameters)
    try:
        with _outside_any_job(), redirect_stderr(io.StringIO()):  # submitit prints a refusal too.
            job = executor.submit(task, *arguments)
    except FailedJobError as error:
        message = " ".join(str(error).replace("sbatch: error:", "").split())
        if re.search("timed out|Unable to contact", message):
            _withdraw(name)
            raise SlurmError(f"sbatch failed ({message}).\nRun the same command again.") from error
        raise RefusedError(message) from error
    except (KeyboardInterrupt, OSError):
        _withdraw(name)
        raise
    finally:
        _tidy(folder)
    job_log = job.paths.stdout if parameters["stderr_to_stdout"] else job.paths.stderr
    return Job(job.job_id, name, "PENDING", after=tuple(after)), job_log


def sbatch_parameters(resources: Resources, name: str, after: Sequence[str]) -> dict[str, Any]:
    given = {key: value for key, value in resources.items() if value is not None}
    extra = {
        key.removeprefix(f"{EXTRA}."): value
        for key, value in given.items()
        if key.startswith(f"{EXTRA}.") and value is not False
    }
    plain = {
        _RENAMED.get(key, key): value
        for key, value in given.items()
        if "." not in key and key not in _NOT_SBATCHS
    }
    waits = [extra.pop("dependency", None), after and ":".join(["afterany", *dict.fromkeys(after)])]
    if any(waits):
        plain["dependency"] = ",".join(str(wait) for wait in waits if wait)
    if "mem_gb" in given:
        plain["mem"] = f"{given['mem_gb']}GB"
    plain["srun_args"] = ["--export=ALL"]  # With export=NONE, Python would have no PATH.
    if "cpus_per_task" in given:  # SLURM 22.05's srun does not inherit it.
        plain["srun_args"].append(f"--cpus-per-task={given['cpus_per_task']}")
    if given.get("nodes", 1) * given.get("tasks_per_node", 1) > 1:
        # One dead rank ends them all, but a rank that is done leaves the leader time to finish.
        plain["srun_args"] += ["--kill-on-bad-exit=1", "--wait=0"]
    return {
        **{"stderr_to_stdout": True, "ntasks_per_node": 1, "wckey": None},
        **plain,
        "job_name": name,
        EXTRA: {"requeue": True, **extra},  # Some sites do not requeue by default.
    }


def sbatch_options(
    cells: Sequence[Cell], site: Site, partitions: Partitions
) -> dict[str, list[str]]:
    """Map each cell's evaluation id to its job's #SBATCH options, less its name, logs and waits."""
    estimator, options = Estimator(site), {}
    for cell in cells:
        parameters = sbatch_parameters(
            cell_resources(cell, site, estimator(cell), partitions), "", ()
        )
        lines = _make_sbatch_string("", "", **parameters).splitlines()
        words = [x for line in lines if line.startswith("#SBATCH ") for x in shlex.split(line)[1:]]
        options[cell.evaluation_id] = [x for x in words if not x.startswith(_OF_ONE_JOB)]
    return options


def _python(code: Sequence[Path]) -> str:
    """Without -P, the checkout that the job starts in would come before its frozen copy."""
    frozen = shlex.quote(os.pathsep.join(str(folder.resolve()) for folder in code))
    path = f'PYTHONPATH={frozen}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    return f"/usr/bin/env {path} {shlex.quote(sys.executable)} -P"


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job that inherited an allocation's CPU binding or memory would fail before Python began."""
    kept = {name: os.environ[name] for name in _FINDING_SLURM if name in os.environ}
    with clean_env(_OF_AN_ALLOCATION):
        os.environ.update(kept)
        yield


def _withdraw(name: str) -> None:
    """SLURM may have taken the job all the same. It would wait for days, then lack its task."""
    with suppress(SlurmError):
        cancel(job for job in read_queue() if job.name == name and job.is_live)


def _tidy(folder: Path) -> None:
    """Remove submitit's temporary files, and after a refusal the folders that it made for them."""
    for leftover in [*folder.glob(".submission_file_*.sh"), *folder.glob(f"{'[0-9a-f]' * 32}.pkl")]:
        leftover.unlink()
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()
