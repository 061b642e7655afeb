"""Running a plan's cells on this machine or on SLURM, from the first check to the report.

Modules that need torch are imported only where they are used, since torch takes seconds to load.
"""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmark.config.cell import Cell
from benchmark.config.metadata import AS_WRITTEN
from benchmark.config.placement import CLUSTER_PROFILE
from benchmark.config.plan import Plan
from benchmark.config.rendering import renderers_of
from benchmark.config.site import Site, thread_limit, usable_cores
from benchmark.errors import UnavailableError, UserError
from benchmark.launch.pool import run_pool, slots
from benchmark.launch.slurm.monitor import follow
from benchmark.launch.slurm.submit import Outcome, Submitter
from benchmark.reporting.grid_report import conclude, describe_failure
from benchmark.reporting.status_table import cost_lines, describe, hours_left, summary
from benchmark.runs import status
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.status import CellStatus
from benchmark.support.terminal import confirm, counted, progress_bars

log = logging.getLogger(__name__)

MOST_LISTED = 10
COSTLY_GPU_HOURS = 10  # A user's own large profile then has its cost shown too.
INCEPTION = "benchmark.evaluation.inception.load_inception"


def execute(plan: Plan) -> int:
    """Run or submit the cells that are not done, and return the exit status."""
    if _under_torchrun():
        raise UserError("torchrun takes one `train` command, with no -m and no site=slurm")
    plan = without_missing_inception(plan)
    if (exit_status := _renderers_first(plan)) is not None:
        return exit_status
    return run_on_slurm(plan) if plan.site.scheduler == "slurm" else run_here(plan)


def _renderers_first(plan: Plan) -> int | None:
    """Run the renderers that the cells lack. Return an exit status if the cells cannot follow."""

    def undone(cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if not RunFolder(plan.site.results_dir, cell).result()]

    if not (renderers := undone(renderers_of(waiting := undone(plan.cells)))):
        return None
    from benchmark.launch.preflight import check_annotations

    check_annotations(waiting, plan.site)
    notes = [f"First {counted(len(renderers), 'renderer')}, which the cells' pictures need."]
    quiet = replace(plan, notes=notes, writes_report=False, shows_results=False)
    exit_status = execute(replace(quiet, cells=renderers))
    if not undone(renderers):
        return None
    if not exit_status:
        print("Run this again once the renderers are done, or add wait=true.")
    return exit_status


def run_here(plan: Plan) -> int:
    """A cell that a local process has is waited for. One that a job has is left to the job."""
    statuses = status.read_statuses(status.folders_of(plan))
    pending = [one for one in statuses if one.state != "done" and not one.job]
    cells, site, free = [one.folder.cell for one in pending], plan.site, []
    if cells:
        from benchmark.training.runtime import devices

        show_cost(plan, pending)
        free = slots(site, devices(site.device), cells)[: len(cells)]
        plan, cells = check_plan(plan, cells, len(free))
    log.info("%s", " ".join(plan.notes))
    done = [one.folder for one in statuses if one.state == "done"]
    log.info("Cells: %d done, %d to run.", len(done), len(cells))
    if on_slurm := sum(one.job is not None for one in statuses):
        log.info("Left to SLURM, where they are queued or running: %s.", counted(on_slurm, "cell"))
    for folder in done:
        _restore(folder, site)
    failed = []
    if cells:
        log.info("Running %d at a time on %s.", len(free), " and ".join(dict.fromkeys(free)))
        _explain_few_workers(site, free, len(cells))
        with status.announcing_queue(site.results_dir, [cell.evaluation_id for cell in cells]):
            failed = run_pool(cells, site, free)
    return conclude(plan, status.read_statuses(status.folders_of(plan)), failed)


def _explain_few_workers(site: Site, free: Sequence[str], cell_count: int) -> None:
    """Many shells set OMP_NUM_THREADS for other programs, and their users have forgotten it."""
    by_cores = site.workers is None and free[0].startswith("cpu")
    held_back = len(free) < min(cell_count, site.max_jobs or cell_count)
    if by_cores and held_back and thread_limit() == usable_cores():
        log.info("OMP_NUM_THREADS=%d limits that. workers=N overrides it.", thread_limit())


def run_alone(plan: Plan) -> Path:
    """Run the plan's one cell, in this process unless it has several ranks. Return its result."""
    (cell,), site = without_missing_inception(plan).cells, plan.site
    if cell.renderer and not RunFolder(site.results_dir, cell).result():
        if _under_torchrun():
            raise UserError("with render=true, write world_size=N in place of torchrun")
        if _renderers_first(plan) is not None:
            raise UserError(f"{cell.title} has to wait for its renderer")
    if _under_torchrun():
        return _run_torchruns_rank(cell, site)
    if result := (folder := RunFolder(site.results_dir, cell)).result():
        log.info("%s is already done.", cell.title)
        _restore(folder, site)
        return result
    from benchmark.launch.run_cell import run_cell
    from benchmark.training.runtime import devices

    if site.world_size == 1:
        with progress_bars() as bars:
            return run_cell(cell, site, partial(bars.update, cell.title))
    free = slots(site, devices(site.device))[:1]
    check_plan(plan, [cell], at_once=1)
    failed = run_pool([cell], site, free)
    if (result := folder.result()) is None:
        raise UserError(failed[0].reason)
    return result


def _restore(folder: RunFolder, site: Site) -> None:
    """A result that was copied without its log, as the stored ones were, has lost nothing."""
    if not folder.log.exists() or not (lost := folder.lost_files()):
        return
    if not any(folder.path.glob("checkpoint-*.safetensors")):
        what = f"{', '.join(lost)}, and its checkpoint"
        log.warning("%s has lost %s. Remove that folder to train it again.", folder.path, what)
        return
    from benchmark.launch.restoring import restore_files

    try:
        restore_files(folder, site)
    except UserError as error:  # The result stands, and other cells may be waiting.
        log.warning("%s has lost %s: %s", folder.path, ", ".join(lost), error)


def _under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def _run_torchruns_rank(cell: Cell, site: Site) -> Path:
    """Only the leader returns, so that the result is shown once."""
    from benchmark.launch.run_cell import run_as_rank
    from benchmark.training.runtime import devices

    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    rank, local_rank, world_size, here = (int(os.environ[name]) for name in names)
    if site.world_size not in (1, world_size):
        raise UserError(f"world_size={site.world_size}, but torchrun started {world_size} ranks")
    site = replace(site, launcher={}, typed_launcher={}, world_size=world_size)
    slots(replace(site, world_size=here), devices(site.device))  # This refuses too few GPUs.
    if rank:
        logging.getLogger("benchmark").setLevel(logging.ERROR)
        run_as_rank(cell, site, rank, local_rank, None)
        sys.exit(0)
    with progress_bars() as bars:
        return run_as_rank(cell, site, rank, local_rank, None, partial(bars.update, cell.title))


def run_on_slurm(plan: Plan) -> int:
    statuses = status.read_statuses(status.folders_of(plan), status.settled_jobs(plan))
    if plan.for_want_of_slurm:  # squeue has just answered, so `quick` was chosen in error.
        raise UserError("`scontrol ping` got no answer. Try again, or name the profile.")
    log.info("%s", " ".join(plan.notes))
    log.info("%s", summary([one.state for one in statuses]))
    if all(one.state == "done" for one in statuses):
        return conclude(plan, statuses)
    idle = [one for one in statuses if one.needs_a_run]
    for one in idle:
        if one.reason:
            log.warning("the last attempt at %s", describe_failure(one))
    cells = [one.folder.cell for one in idle]
    submitter = Submitter(plan, cells)
    if cells:
        question = f"Submit {counted(len(cells), 'job')}?"
        if show_cost(plan, idle) and plan.confirm and not confirm(question):
            print("Nothing was submitted.", file=sys.stderr)
            return 1
        log.info("Checking the data and the settings here, since the nodes may be offline.")
        plan, cells = check_plan(plan, cells, at_once=plan.site.max_jobs or len(cells))
    outcome = submitter.submit(plan, cells)
    _explain(outcome, plan)
    if plan.wait:
        statuses = _wait(plan, submitter, outcome.left)
        return conclude(plan, statuses, [one for one in statuses if one.state != "done"])
    if not outcome.submitted and not outcome.left:
        print("Nothing to submit: every cell is done, queued or running.")
    statuses = status.read_statuses(status.folders_of(plan))
    if any(one.state in status.UNDER_WAY for one in statuses):
        log.info(
            "You can log off. `delta-bench status`, with these settings, shows how far they are."
        )
    return conclude(plan, statuses)


def _explain(outcome: Outcome, plan: Plan) -> None:
    """A submit limit is an ordinary event. Any other refusal is an error."""
    if refusal := outcome.refusal:
        total = len(outcome.submitted) + len(outcome.left)
        count = f"{len(outcome.submitted)} of {total} submitted, {len(outcome.left)} left"
        if not refusal.is_submit_limit:
            raise UserError(
                f"sbatch refused {outcome.left[0].title} ({count}): {refusal}\nSet what your "
                "cluster needs: hydra.launcher.partition, .account, .gres (docs/slurm.md)."
            )
        then = (
            "They follow as jobs end." if plan.wait else "Run this again for them and the report."
        )
        log.warning("the site's submit limit is reached (%s)", refusal)
        print(f"Jobs: {count}. {then}")
        for cell in outcome.left[:MOST_LISTED]:
            print(f"  Left: {cell.title}")
        if more := outcome.left[MOST_LISTED:]:
            print(f"  ... and {len(more)} more")
    elif (refusal := outcome.report_refusal) and not plan.wait:
        hint = "" if refusal.is_submit_limit else " report_partition=NAME may give it a place."
        log.warning(
            "sbatch refused the report's job (%s).\nThe same command writes the report later.%s",
            *(refusal, hint),
        )


def _wait(plan: Plan, submitter: Submitter, left: Sequence[Cell]) -> list[CellStatus]:
    def top_up() -> bool:
        nonlocal left
        outcome = submitter.submit(plan, left)
        if outcome.refusal and not outcome.refusal.is_submit_limit:
            _explain(outcome, plan)
        left = outcome.left
        return bool(left)

    try:
        log.info("Waiting. Ctrl-C ends only the waiting.")
        statuses = follow(plan, top_up if left else None)
    except KeyboardInterrupt:
        print(
            "Stopped waiting. The jobs go on; delta-bench status can cancel them.", file=sys.stderr
        )
        sys.exit(130)
    why = "held back by the submit limit"
    ids = {cell.evaluation_id for cell in left}
    return [replace(x, reason=why) if x.folder.cell.evaluation_id in ids else x for x in statuses]


def show_cost(plan: Plan, idle: Sequence[CellStatus]) -> bool:
    """Show the cost if it is large, and return whether it is."""
    rows = describe(idle, Estimator(plan.site))
    of_paper = any(row["profile"] == CLUSTER_PROFILE for row in rows)
    if costly := of_paper or hours_left(rows) >= COSTLY_GPU_HOURS:
        log.info("%s", "\n".join(cost_lines(rows, plan.site)))
    return costly


def without_missing_inception(plan: Plan) -> Plan:
    """Someone with labels of their own may want only labels.csv, which needs no Inception."""
    own = [cell for cell in plan.cells if cell.annotation.target == AS_WRITTEN]
    own = [cell for cell in own if cell.extractor.target == INCEPTION]
    undone = [cell for cell in own if not RunFolder(plan.site.results_dir, cell).result()]
    if not undone or plan.spare_extractor is None:
        return plan
    from benchmark.evaluation.inception import weights_file
    from benchmark.training.build import draws_samples

    if not any(map(draws_samples, own)):
        return plan
    try:
        weights_file(plan.site.cache_dir, plan.site, **undone[0].extractor.arguments)
    except UnavailableError as error:
        log.warning(
            "%s\nGoing on with extractor=none, which scores no samples. "
            "Add that setting to later commands about these cells, such as status.",
            error,
        )
        spare = plan.spare_extractor
        cells = [replace(x, extractor=spare) if x in undone else x for x in plan.cells]
        return replace(plan, cells=cells)
    return plan


def check_plan(plan: Plan, cells: Sequence[Cell], at_once: int) -> tuple[Plan, list[Cell]]:
    """Fetch and check what `cells` need. Leave out those on optional datasets that lack files."""
    from benchmark.launch.preflight import preflight

    lacking = preflight(cells, plan.site, at_once, plan.optional_datasets)
    for dataset, why in lacking.items():
        log.warning("the cells on %s are left out: %s", dataset, why)

    def kept(some: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in some if cell.dataset.name not in lacking]

    return replace(plan, cells=kept(plan.cells)), kept(cells)
