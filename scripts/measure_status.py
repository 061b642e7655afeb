"""Time a dry run and `status` over about 300 and 3,000 cells: python scripts/measure_status.py

The finished cells are stand-ins in a scratch folder: one reference result under each cell's ids.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_grid
from benchmark.runs.status import folders_of

REFERENCE = Path(__file__).resolve().parents[1] / "results" / "reference"
COMMANDS = (["benchmark.sweep", "dry_run=true"], ["benchmark.status"])
REPEATS = 3


def median_seconds(*argv: str) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", *argv], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return sorted(times)[REPEATS // 2]


def main() -> None:
    template = json.loads(min(REFERENCE.glob("*/result.json")).read_bytes())
    print("cells  state    dry run  status")
    for seeds in (3, 30):
        with tempfile.TemporaryDirectory() as scratch:
            argv = ["+grid=all", "profile=paper", "site=local", f"results_dir={scratch}"]
            argv.append(f"seeds=range({seeds})")
            folders = folders_of(plan_grid(parse_arguments(argv, "sweep", None)))
            for state in ("missing", "done"):
                for folder in folders if state == "done" else []:
                    cell = folder.cell
                    ids = {"training_id": cell.training_id, "evaluation_id": cell.evaluation_id}
                    folder.write_result(template | ids | {"settings": cell.settings()}, None)
                dry, status = (median_seconds(*command, *argv) for command in COMMANDS)
                print(f"{len(folders):5}  {state:7}  {dry:5.1f} s  {status:4.1f} s")


if __name__ == "__main__":
    main()
