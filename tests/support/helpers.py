"""Small cells, and the commands as a user runs them."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_cell, plan_grid

TESTS = Path(__file__).parents[1]
SUPPORT = TESTS / "support"
CONFIGS = ["--config-dir", str(TESTS / "configs")]
LIGHT_EVALUATION = ["evaluation.sampler_steps=2", "evaluation.noise_levels=2"]
TINY = [*CONFIGS, "resolution=8", "steps=8", "batch_size=8", *LIGHT_EVALUATION]
NARROW = "method.network.width=16"
DELTA_ON_BARS = [*TINY, "dataset=bars", "annotation=random", "method=delta", NARROW]
# For method_checks.small_cells, whose checks need more than 7 steps.
FEW = {"steps": 10, "batch_size": 8}
FEW |= {"evaluation.samples_per_class": 4, "evaluation.accuracy_images": 8}


def cell_and_site(*argv):
    return plan_cell(parse_arguments(argv, "train", None))


def grid_plan(*argv):
    return plan_grid(parse_arguments(argv, "sweep", None))


def start(command, *argv, cwd, **options):
    paths = os.pathsep.join(
        filter(None, [str(SUPPORT), str(TESTS.parent), os.getenv("PYTHONPATH")])
    )
    return subprocess.Popen(
        [sys.executable, "-m", f"benchmark.{command}", *argv],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": paths, "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def run(command, *argv, cwd, timeout=240, **options):
    process = start(command, *argv, cwd=cwd, **options)
    out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(argv, process.returncode, out, err)


def read_json(path):
    return json.loads(Path(path).read_text())


def digests(paths):
    """To compare files by. pytest would take minutes to show how two long contents differ."""
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def hashes(results_dir):
    results = [read_json(path) for path in results_dir.glob("*/result.json")]
    return {result["method"]: result["weights_sha256"] for result in results}
