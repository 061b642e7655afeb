"""The code, libraries and hardware behind a number."""

import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from benchmark.training.runtime import cpu_facts

CHECKOUT = Path(__file__).resolve().parents[2]


def environment(device: torch.device) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for name in ("delta-bench", "torch", "numpy", "pillow"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    hardware = {
        "device": device.type,
        "cpu": cpu_facts().get("cpu_name") or platform.machine(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }
    return {"commit": _commit(), "versions": versions, "hardware": hardware}


def _commit() -> str | None:
    """With -dirty after uncommitted edits; None when the code is not in a checkout of its own."""
    if not (CHECKOUT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=CHECKOUT, text=True, stderr=subprocess.DEVNULL, timeout=30
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return None
