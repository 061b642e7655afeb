"""The list of a plan's cells and their states: what `status` and a dry run print."""

import json
import logging
from collections import Counter
from collections.abc import Collection
from typing import Any

from rich import box
from rich.table import Table

from benchmark.planning.plan import Plan
from benchmark.runs.folder import STATES, RunFolder
from benchmark.runs.locks import queued_ids
from benchmark.terminal import print_table

log = logging.getLogger(__name__)

COLUMNS = ("dataset", "annotation", "method", "seed", "state")


def show_states(plan: Plan) -> None:
    queued = queued_ids(plan.site.results_dir)
    cells = [_describe(RunFolder(plan.site.results_dir, cell), queued) for cell in plan.cells]
    if plan.format == "json":
        print(json.dumps(cells, indent=2))
        return
    log.info("%s", " ".join(plan.notes))
    table = Table(*COLUMNS, "steps", box=box.SIMPLE_HEAD, show_edge=False)
    for cell in cells:
        table.add_row(*(str(cell[key]) for key in COLUMNS), f"{cell['step']}/{cell['steps']}")
    if cells:
        print_table(table)
    counts = Counter(cell["state"] for cell in cells)
    summary = ", ".join(f"{counts[state]} {state}" for state in reversed(STATES) if counts[state])
    print(f"Cells: {summary or 'none'}.")
    for cell in cells:
        if cell["reason"]:
            print(f"Failed: {cell['folder']}\n  {cell['reason']}")


def _describe(folder: RunFolder, queued: Collection[str]) -> dict[str, Any]:
    cell, state = folder.cell, folder.state(queued)
    return {
        **cell.coordinates,
        "state": state,
        "step": cell.training.steps if state == "done" else folder.logged_steps(),
        "steps": cell.training.steps,
        "reason": folder.failure() if state == "failed" else None,
        "overrides": cell.overrides,
        "training_id": cell.training_id,
        "evaluation_id": cell.evaluation_id,
        "folder": str(folder.path),
    }
