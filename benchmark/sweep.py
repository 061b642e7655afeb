"""Run every cell of a grid that is not done, then write its table. Run it again to retry.

  python -m benchmark.sweep +grid=ambiguous
  python -m benchmark.sweep +grid=table1 seeds=[0,1,2] methods=[delta] dry_run=true
  python -m benchmark.sweep +grid=noisy method.posterior=transition

docs/commands.md lists every grid and setting.
"""

import logging
import sys
from collections.abc import Sequence

from benchmark.errors import UserError
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.cell import Cell
from benchmark.planning.plan import Plan, plan_grid
from benchmark.planning.settings import Site
from benchmark.reporting.columns import chosen_metrics
from benchmark.reporting.states import show_states
from benchmark.runs.folder import RunFolder
from benchmark.runs.locks import announcing_queue
from benchmark.scheduling.pool import Failure, run_pool, slots
from benchmark.terminal import progress_bars, run_command

log = logging.getLogger("benchmark.sweep")


def main(argv: Sequence[str] | None = None) -> int:
    plan = plan_grid(parse_arguments(argv, "sweep", __doc__))
    chosen_metrics(plan.grid.metrics)  # a mistyped one must not wait for the report
    if plan.dry_run:
        show_states(plan)
        return 0
    if plan.format != "text":
        raise UserError("format=json goes with dry_run=true, or with benchmark.status")
    folders = [RunFolder(plan.site.results_dir, cell) for cell in plan.cells]
    pending = [folder.cell for folder in folders if not folder.result()]
    free, left_out = _preflight(pending, plan) if pending else ([], set())
    folders = [folder for folder in folders if folder.cell.dataset.name not in left_out]
    pending = [cell for cell in pending if cell.dataset.name not in left_out]
    log.info("%s", " ".join(plan.notes))
    log.info("Cells: %d done, %d to run.", len(folders) - len(pending), len(pending))
    failures = _run(pending, plan.site, free) if pending else []
    try:
        _report(plan, folders)
    finally:  # a full disk stops the report too, and must not hide these
        _list(failures)
    return 1 if failures else 0


def _preflight(cells: list[Cell], plan: Plan) -> tuple[list[str], set[str]]:
    """Check that the cells can start. Return a device for each worker, and datasets left out."""
    from benchmark.scheduling.preflight import preflight  # torch takes seconds to import
    from benchmark.training.runtime import devices

    free = slots(plan.site, devices(plan.site.device))[: len(cells)]
    lacking = preflight(cells, plan.site, len(free), plan.optional_datasets)
    for dataset, why in lacking.items():
        log.warning("the cells on %s are left out: %s", dataset, why)
    return free, set(lacking)


def _run(cells: list[Cell], site: Site, free: list[str]) -> list[Failure]:
    log.info("Running %d at a time on %s.", len(free), ", ".join(dict.fromkeys(free)))
    queue = announcing_queue(site.results_dir, [cell.evaluation_id for cell in cells])
    with queue, progress_bars() as bars:
        return run_pool(cells, site, free, bars)


def _report(plan: Plan, folders: list[RunFolder]) -> None:
    from benchmark.reporting.report import write_report
    from benchmark.reporting.results import Run

    runs = [Run.of_folder(folder) for folder in folders]
    if any(run.metrics for run in runs):
        write_report(runs, plan.site.reports_dir, plan.name, plan.grid.title, plan.grid.metrics)


def _list(failures: list[Failure]) -> None:
    if failures:
        print(f"error: {len(failures)} failed. The same command retries.", file=sys.stderr)
    for failure in failures:
        folder = failure.folder
        details = f"\n    Traceback: {folder.error}" if folder.error.is_file() else ""
        print(f"  {folder.cell.title}: {failure.reason}{details}", file=sys.stderr)


if __name__ == "__main__":
    run_command(main)
