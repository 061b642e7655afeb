"""Running SLURM's commands."""

import os
import shutil
import subprocess

from benchmark.errors import UserError

TIMEOUT_SECONDS = 120
PING_SECONDS = 20
# Each of these would filter a listing, and so hide a job, or send the question to another cluster.
_MISLEADING = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")


class SlurmError(UserError):
    """A command of SLURM's is missing, or has failed."""


def call(command: str, *arguments: str, timeout_seconds: float = TIMEOUT_SECONDS) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_MISLEADING)}
    try:
        ended = subprocess.run(
            [command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=timeout_seconds,
        )
    except FileNotFoundError as error:
        raise SlurmError(
            f"SLURM's {command} is not on PATH.\nRun this on a login node, or with site=local."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise _failed(command, f"no answer in {timeout_seconds} s") from error
    if ended.returncode:
        raise _failed(command, " ".join(ended.stderr.split()) or f"status {ended.returncode}")
    return ended.stdout


def _failed(command: str, why: str) -> SlurmError:
    return SlurmError(
        f"{command} failed ({why}).\nJobs that are queued go on. Try again when SLURM answers."
    )


def is_installed() -> bool:
    return shutil.which("squeue") is not None


def controller_answers() -> bool:
    try:
        return " UP" in call("scontrol", "ping", timeout_seconds=PING_SECONDS)
    except SlurmError:
        return False


def own_job_id() -> str | None:
    """Of the allocation that this process runs in, if it does."""
    return os.environ.get("SLURM_JOB_ID")
