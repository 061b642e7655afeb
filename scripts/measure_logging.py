"""The share of a run's training that goes into TensorBoard's events, with its sample grids.

    python scripts/measure_logging.py annotation=sym40 method=naive

It takes the settings of `train`. Two runs would differ by more than that share, so it times the
calls themselves. They wait for the thread that writes, so its time is included.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell
from benchmark.launch.run_cell import run_cell
from benchmark.runs.records import read_result
from benchmark.training import logs, loop

LIGHT = ["extractor=none", "evaluation.accuracy_images=10"]
spent_seconds: list[float] = []


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        spent_seconds.append(time.perf_counter() - started)
        return result

    return call


if __name__ == "__main__":
    calls = [(logs.Events, "add_figures"), (logs.Events, "add_grid")]
    for owner, name in [*calls, (loop, "grid_is_due"), (loop, "sample_grid")]:
        setattr(owner, name, timed(getattr(owner, name)))
    with tempfile.TemporaryDirectory() as scratch:
        argv = [*LIGHT, *sys.argv[1:], f"results_dir={scratch}"]
        result = read_result(run_cell(*plan_cell(parse_arguments(argv, "train", __doc__))))
    total, logging = result["seconds"]["training"], sum(spent_seconds)
    print(f"{logging:.2f} s of {total} s, or {logging / total:.1%}")
