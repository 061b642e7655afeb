"""The hardware's side of training: the device, the precision, and how many images fit in memory."""

import ctypes
import logging
import math
import os
import platform
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from benchmark.config.site import Site
from benchmark.datasets.cache import FeatureCache
from benchmark.errors import UserError
from benchmark.runs.progress import NEVER_STOP, OnProgress, StopRequest
from benchmark.support.revision import CHECKOUT, commit
from benchmark.training.gpu_driver import why_no_gpu
from delta_core import Batch, Batches, DataParallel, Losses, Method, Step, train_step
from delta_core.support.devices import autocasting, forbid_tf32
from delta_core.support.seeding import seeded

log = logging.getLogger(__name__)

# The rest of a GPU's memory is for weights, Adam, kernels' workspace and fragmentation.
GPU_ACTIVATION_SHARE = 0.6
# This is fixed, so that a CPU run's bits do not depend on the machine.
CPU_ACTIVATION_BYTES = 2 * 2**30
AUTOCAST = {"float32": None, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    """Each checkpoint holds this and restores it, so that a resumed run ends the same."""

    threads: int
    precision: str
    deterministic: bool
    micro_batch: int | None = None  # With None, the whole batch goes through at once.
    compile: bool = False

    @classmethod
    def choose(cls, site: Site, device: torch.device) -> "Runtime":
        precision = chosen_precision(site.precision, device)
        return cls(site.threads, precision, site.deterministic, site.micro_batch, site.compile)

    @property
    def autocast(self) -> torch.dtype | None:
        return AUTOCAST[self.precision]

    def uncompiled(self) -> AbstractContextManager[object]:
        return torch.compiler.set_stance("force_eager") if self.compile else nullcontext()

    def apply(self) -> None:
        torch.set_num_threads(self.threads)
        keep_freed_memory()
        torch.backends.cudnn.benchmark = not self.deterministic
        forbid_tf32()
        if self.deterministic != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(self.deterministic)


def feature_cache(
    site: Site,
    device: torch.device,
    on_progress: OnProgress = lambda *_: None,
    pause: StopRequest = NEVER_STOP,
) -> FeatureCache:
    """Return the site's cache, which encodes in the site's `precision`."""
    autocast = Runtime.choose(site, device).autocast
    return FeatureCache(site.cache_dir, device, on_progress, pause, autocast)


def devices(choice: str) -> list[str]:
    """List the devices that `device=choice` allows."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if choice == "cpu" or (choice == "auto" and not gpus):
        return ["cpu"]
    if gpus and not torch.cuda.is_available():  # The count comes from the driver alone.
        raise UserError(why_no_gpu())
    allowed = [gpu for gpu in gpus if choice in ("auto", "cuda", gpu)]
    if not allowed:
        raise UserError(
            f"device={choice}, but torch sees {len(gpus)} GPUs. Use device=auto or cpu."
        )
    return allowed


def device_of_rank(choice: str, local_rank: int) -> str:
    """Choose a rank's device. If a launcher shows it only its own GPU, it takes that one."""
    allowed = devices(choice)
    return allowed[local_rank % len(allowed)]


def first_device(choice: str) -> torch.device:
    """Choose the device for this process, and make it ready before anything runs on it."""
    device = torch.device(devices(choice)[0])
    if device.type == "cuda":
        # Deterministic runs need this, and a checkpoint may ask for one after cuBLAS has started.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)  # Otherwise pinned memory would open the first GPU too.
    return device


def cpu_facts() -> dict[str, Any]:
    """Return the CPU's name and instruction sets, or nothing if torch is too old to tell."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


def chosen_precision(choice: str, device: torch.device) -> str:
    if choice != "auto":
        return choice
    return "bfloat16" if _has_native_bfloat16(device) else "float32"


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # This variable keeps torch's kernels from the instructions that came after the named set.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if device.type != "cpu" or re.fullmatch(r"SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", limit):
        return False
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


def with_micro_batch(runtime: Runtime, method: Method, batches: Batches) -> Runtime:
    """Set the size that was asked for, or else one that fits, if the method can be split."""
    if not method.can_split:
        return replace(runtime, micro_batch=None)
    if runtime.micro_batch:
        return runtime
    budget: float = CPU_ACTIVATION_BYTES
    if (device := batches.device).type == "cuda":
        budget = GPU_ACTIVATION_SHARE * torch.cuda.get_device_properties(device).total_memory
    size = fitting_micro_batch(method, batches.at(0), runtime.autocast, budget)
    return replace(runtime, micro_batch=size)


def fitting_micro_batch(
    method: Method, batch: Batch, autocast: torch.dtype | None, budget_bytes: float
) -> int | None:
    """Return the size of the fewest equal parts that fit, or None if the batch stays whole."""
    size = len(batch.images)
    if size == 1:
        return None
    one, two = (activation_bytes(method, batch[:count], autocast) for count in (1, 2))
    # The difference leaves out what does not grow with the batch, such as the weights.
    most = max(1, int(budget_bytes // max(1, two - one)))
    return None if most >= size else math.ceil(size / math.ceil(size / most))


def activation_bytes(method: Method, batch: Batch, autocast: torch.dtype | None) -> int:
    """Count what a forward pass keeps for the backward one, which is most of a step's peak."""
    kept: dict[int, torch.UntypedStorage] = {}

    def count(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        kept[id(storage)] = storage

    device = batch.images.device
    mixed = autocasting(device, autocast)
    with seeded(0, device), mixed, torch.autograd.graph.saved_tensors_hooks(count, lambda x: x):
        method.losses(batch, Step(0, 1))
    total = sum(storage.nbytes() for storage in kept.values())
    kept.clear()
    return total


def step_with_fallbacks(
    method: Method,
    optimisers: Sequence[Optimizer],
    batch: Batch,
    step: Step,
    runtime: Runtime,
    parallel: DataParallel | None = None,
) -> tuple[Losses, Runtime]:
    """Take a step, in smaller parts if memory runs out, and uncompiled if compiling fails.

    Either changes only the last bits. The runtime that worked is returned.
    """
    # On a GPU the log looks for losses that are not finite, so that no step waits for one.
    check_finite, updating = batch.images.device.type == "cpu", []
    with optimisers[0].register_step_pre_hook(lambda *_: updating.append(True)):
        while True:
            try:
                options = (runtime.autocast, runtime.micro_batch, check_finite, parallel)
                return train_step(method, optimisers, batch, step, *options), runtime
            except RuntimeError as error:
                if updating:  # A second try would apply the step twice.
                    raise
                # One of several ranks cannot try again, since it may have sent some gradients.
                if isinstance(error, torch.OutOfMemoryError) and not parallel:
                    runtime = _with_half_the_images(runtime, method, len(batch.images))
                elif runtime.compile and isinstance(error, torch._dynamo.exc.TorchDynamoException):
                    why = str(error).strip().partition("\n")[0]
                    log.warning("torch.compile failed (%s); going on without it", why)
                    torch.compiler.set_stance("force_eager")
                    runtime = replace(runtime, compile=False)
                else:
                    raise
            torch.cuda.empty_cache()  # Until here, the traceback held the activations.


def _with_half_the_images(runtime: Runtime, method: Method, batch_size: int) -> Runtime:
    size = min(runtime.micro_batch or batch_size, batch_size)
    if size == 1 or not method.can_split:
        raise UserError(
            f"the GPU is out of memory at a batch of {size}, which cannot be split further.\n"
            "Free the GPU or use a larger one, or lower batch_size or the network's width."
        )
    log.warning("out of GPU memory; going on with batches in parts of %d", (size + 1) // 2)
    return replace(runtime, micro_batch=(size + 1) // 2)
