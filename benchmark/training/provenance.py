"""The code, libraries and hardware behind a number."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import torch

from benchmark.revision import CHECKOUT, commit
from benchmark.training.runtime import cpu_facts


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
    return {"commit": commit(CHECKOUT), "versions": versions, "hardware": hardware}
