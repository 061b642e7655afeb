"""DELTA-fast against its rivals, seed by seed: python scripts/compare_at_equal_time.py DIR...

The folders hold the results of `python -m benchmark.sweep +grid=equal_time 'seeds=[0,1,2]'`.
"""

import math
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmark.planning.arguments import Arguments
from benchmark.planning.plan import plan_grid
from benchmark.reporting.intervals import Interval
from benchmark.reporting.results import read_runs, result_files

SEEDS = [0, 1, 2]


def table(folders: Sequence[Path]) -> str:
    runs = {x.id_without(): x for x in read_runs(p for f in folders for p in result_files(f))}
    scores: dict[str, dict[str, list[dict[str, float]]]] = {}
    for cell in plan_grid(Arguments({"grid": "equal_time", "seeds": SEEDS})).cells:
        if cell.evaluation_id not in runs:
            sys.exit(f"{cell.title} is not done")
        by_method = scores.setdefault(cell.annotation.label, {})
        by_method.setdefault(cell.method.name, []).append(runs[cell.evaluation_id].metrics)
    scores["All six"] = {
        method: [_pooled([x[method][i] for x in scores.values()]) for i in range(len(SEEDS))]
        for method in ("delta_fast", "delta", "two_stage")
    }
    lines = []
    for labels, methods in scores.items():
        ours = methods["delta_fast"]
        accuracy, distance = ([x[key] for x in ours] for key in ("accuracy", "cw_fid"))
        points, ratios = (
            [f"{statistics.mean(accuracy):.1f}"],
            [f"{statistics.geometric_mean(distance):.1f}"],
        )
        for rival in ("delta", "two_stage"):
            pairs = list(zip(ours, methods[rival], strict=True))
            gain = Interval.of([a["accuracy"] - b["accuracy"] for a, b in pairs])
            ratio = Interval.of([math.log(a["cw_fid"] / b["cw_fid"]) for a, b in pairs]).exp()
            points.append(f"{gain.mean:+.1f} ({gain.low:+.1f} to {gain.high:+.1f})")
            ratios.append(f"{ratio.mean:.2f} ({ratio.low:.2f} to {ratio.high:.2f})")
        lines.append(f"| {' | '.join([labels, *points, *ratios])} |")
    return "\n".join(lines)


def _pooled(metrics: Sequence[dict[str, float]]) -> dict[str, float]:
    return {
        "accuracy": statistics.mean(x["accuracy"] for x in metrics),
        "cw_fid": statistics.geometric_mean(x["cw_fid"] for x in metrics),
    }


if __name__ == "__main__":
    print(table([Path(folder) for folder in sys.argv[1:] or ["results"]]))
