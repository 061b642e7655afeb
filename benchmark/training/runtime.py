"""The choices about hardware that change a run's bits but not its science."""

import os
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

    @classmethod
    def choose(cls, site: Site, device: torch.device) -> "Runtime":
        precision = site.precision
        if precision == "auto":
            precision = "bfloat16" if _has_native_bfloat16(device) else "float32"
        return cls(site.threads, precision, site.deterministic)

    @property
    def autocast(self) -> torch.dtype | None:
        return torch.bfloat16 if self.precision == "bfloat16" else None

    def apply(self) -> None:
        torch.set_num_threads(self.threads)
        if self.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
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


def cpu_facts() -> dict[str, Any]:
    """Empty on a torch too old to tell."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return any(cpu_facts().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
