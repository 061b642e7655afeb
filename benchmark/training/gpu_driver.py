"""Whether this torch can use the machine's NVIDIA driver, and which build of torch could."""

import subprocess

import torch

# Each major version of CUDA has the oldest Linux driver that runs it, and PyTorch's wheels for it.
BUILDS = {13: (580, "cu130"), 12: (525, "cu126"), 11: (450, "cu118")}


def driver_version() -> int | None:
    """Return its major number, or None where there is no NVIDIA GPU."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        said = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
        return int(said.stdout.partition(".")[0])
    except (OSError, subprocess.SubprocessError, ValueError):
        return None


def why_no_gpu() -> str:
    """Return the cause and the fix, for a machine that has a GPU which torch cannot use."""
    ours, driver, cuda = f"torch {torch.__version__}", driver_version(), torch.version.cuda
    if driver is None:
        return f"{ours} finds no NVIDIA driver.\nCheck that nvidia-smi runs, or write device=cpu."
    least = BUILDS.get(int(cuda.partition(".")[0]), (0,))[0] if cuda else None
    if least is not None and driver >= least:
        return (
            f"{ours} suits driver {driver}, yet cannot start CUDA.\n"
            "Check CUDA_VISIBLE_DEVICES and what nvidia-smi says, or write device=cpu."
        )
    cause = f"needs driver {least}, and this one is {driver}" if cuda else "was built without CUDA"
    wheels = [name for oldest, name in BUILDS.values() if driver >= oldest]
    fix = f"Run `make install TORCH={wheels[0]}`" if wheels else "Update the driver"
    return f"{ours} {cause}.\n{fix}, or write device=cpu."
