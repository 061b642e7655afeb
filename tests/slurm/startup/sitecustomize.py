"""The jobs' Python runs this first. Garbage collection takes a fifth of a job this short."""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
