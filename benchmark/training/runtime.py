"""The choices about hardware that change a run's bits but not its science."""

import ctypes
import os
import platform
from dataclasses import dataclass
from typing import Any

import torch

from benchmark.errors import UserError
from benchmark.planning.settings import Site


@dataclass(frozen=True)
class Runtime:
    """Saved in each checkpoint and restored from it, so that a resumed run ends the same."""

    threads: int
    precision: str
    deterministic: bool
    micro_batch: int | None = None  # None: the whole batch at once
    compile: bool = False

    @classmethod
    def choose(cls, site: Site, device: torch.device) -> "Runtime":
        precision = site.precision
        if precision == "auto":
            precision = "bfloat16" if _has_native_bfloat16(device) else "float32"
        return cls(site.threads, precision, site.deterministic, site.micro_batch, site.compile)

    @property
    def autocast(self) -> torch.dtype | None:
        return torch.bfloat16 if self.precision == "bfloat16" else None

    def apply(self) -> None:
        torch.set_num_threads(self.threads)
        keep_freed_memory()
        torch.backends.cudnn.benchmark = not self.deterministic
        torch.backends.cudnn.allow_tf32 = False  # or float32 convolutions keep only 10 bits
        if self.deterministic:
            _ask_for_repeatable_cublas()
        if self.deterministic != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(self.deterministic)


def devices(choice: str) -> list[str]:
    """The devices that `device=choice` allows."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if choice == "cpu" or (choice == "auto" and not gpus):
        return ["cpu"]
    allowed = [gpu for gpu in gpus if choice in ("auto", "cuda", gpu)]
    if not allowed:
        raise UserError(
            f"device={choice}, but torch sees {len(gpus)} GPUs. Use device=auto or cpu."
        )
    return allowed


def first_device(choice: str) -> torch.device:
    """The device for this process, made ready before anything runs on it."""
    device = torch.device(devices(choice)[0])
    if device.type == "cuda":
        _ask_for_repeatable_cublas()  # the checkpoint may want it, and by then it is too late
        torch.cuda.set_device(device)  # or pinned memory would open the first GPU too
    return device


def _ask_for_repeatable_cublas() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


def cpu_facts() -> dict[str, Any]:
    """Empty on a torch too old to tell."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return any(cpu_facts().get(flag) for flag in ("avx512_bf16", "amx_bf16"))


def keep_freed_memory() -> None:
    """glibc hands a step's activations back to the kernel, and the next step faults them in again.

    That is a tenth of a quick step's time. These are mallopt(3)'s two thresholds; no bit changes.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 * 2**20)
        libc.mallopt(mmap_threshold, 32 * 2**20)
