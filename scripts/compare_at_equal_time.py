"""DELTA-fast against its rivals, seed by seed: python scripts/compare_at_equal_time.py DIR...

The folders hold the results of `python -m benchmark.sweep +grid=equal_time 'seeds=[0,1,2]'`.
A rival is compared at the seeds that it has.
"""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from benchmark.config.arguments import Arguments
from benchmark.config.plan import plan_grid
from benchmark.reporting.claims import Interval
from benchmark.reporting.results import read_runs, result_files

Scores = dict[int, tuple[float, float]]  # by seed: accuracy, and the log of the distance
METHODS = ("delta_fast", "delta", "two_stage")


def table(folders: Sequence[Path]) -> str:
    runs = {x.id_without(): x for x in read_runs(p for f in folders for p in result_files(f))}
    scores: dict[str, dict[str, Scores]] = {}
    for cell in plan_grid(Arguments({"grid": "equal_time", "seeds": [0, 1, 2]})).cells:
        own = scores.setdefault(cell.annotation.label, {}).setdefault(cell.method.name, {})
        if run := runs.get(cell.evaluation_id):
            own[cell.seed] = run.metrics["accuracy"], math.log(run.metrics["cw_fid"])
    scores["All six"] = {name: _pooled([x[name] for x in scores.values()]) for name in METHODS}
    lines = []
    for labels, methods in scores.items():
        ours, *rivals = (methods[name] for name in METHODS)
        columns = [labels]
        for part, back, form in ((0, float, "+.1f"), (1, math.exp, ".2f")):
            columns.append(f"{back(fmean(x[part] for x in ours.values())):.1f}" if ours else "-")
            for rival in rivals:
                gains = [ours[seed][part] - rival[seed][part] for seed in ours if seed in rival]
                columns.append(_paired(gains, back, form))
        lines.append(f"| {' | '.join(columns)} |")
    return "\n".join(lines)


def _pooled(each: Sequence[Scores]) -> Scores:
    seeds = [seed for seed in each[0] if all(seed in x for x in each)]
    return {s: (fmean(x[s][0] for x in each), fmean(x[s][1] for x in each)) for s in seeds}


def _paired(gains: Sequence[float], back: Callable[[float], float], form: str) -> str:
    found = Interval.of(gains)
    mean, low, high = (
        "-" if x is None else format(back(x), form) for x in (found.mean, found.low, found.high)
    )
    return mean if found.low is None else f"{mean} ({low} to {high})"


if __name__ == "__main__":
    print(table([Path(folder) for folder in sys.argv[1:] or ["results"]]))
