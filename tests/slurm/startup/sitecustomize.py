"""The jobs' Python runs this first."""

import atexit
import gc
import os

# Garbage collection takes a fifth of a job this short.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)

# The node's GPUs are pretend ones, and a job that knows of its GPU refuses to train on the CPU.
if not os.environ.get("SHOW_PRETEND_GPUS"):
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        os.environ.pop(name, None)
