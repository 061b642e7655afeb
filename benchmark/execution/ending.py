"""How a sweep ends: the table of what is done, and every cell that went wrong."""

import sys
from collections.abc import Sequence

from benchmark.planning.label_kinds import AS_WRITTEN
from benchmark.planning.plan import Plan
from benchmark.runs.result_file import labels_beside
from benchmark.runs.survey import Standing


def conclude(plan: Plan, standings: Sequence[Standing], failed: Sequence[Standing] = ()) -> int:
    """Returns the exit status."""
    try:
        if any(one.state == "done" for one in standings):
            _report(plan, standings)
    finally:  # a full disk stops the report too, and must not hide these
        if failed:
            print(f"error: {len(failed)} failed. The same command retries.", file=sys.stderr)
        for one in failed:
            print(f"  {describe_failure(one)}", file=sys.stderr)
    return 1 if failed else 0


def describe_failure(standing: Standing) -> str:
    folder = standing.folder
    has_traceback = standing.reason and standing.reason == folder.failure()  # and no earlier one
    details = f"\n    Traceback: {folder.error}" if has_traceback else ""
    return f"{folder.cell.title}: {standing.reason or standing.state}{details}"


def _report(plan: Plan, standings: Sequence[Standing]) -> None:
    from benchmark.reporting.report import show_results, write_grid_report  # pandas takes a second

    if plan.writes_report:
        write_grid_report(plan, standings)
        for one in standings:
            result = one.folder.cell.annotation.target == AS_WRITTEN and one.folder.result()
            if result and labels_beside(result).exists():
                print(f"Labels:  {labels_beside(result)}")
        return
    results = [path for one in standings if (path := one.folder.result())]
    show_results(results, plan.grid.title)
    for path in results:
        print(f"Result: {path}")
