"""Running a plan's cells as SLURM jobs."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace

from benchmark.errors import UserError
from benchmark.execution.checks import checked, show_cost
from benchmark.execution.ending import conclude, describe_failure
from benchmark.planning.cell import Cell
from benchmark.planning.plan import Plan
from benchmark.reporting.states import summary
from benchmark.runs.survey import UNDER_WAY, Standing, folders_of, settled_jobs, survey
from benchmark.submitting.follow import follow
from benchmark.submitting.submit import Outcome, Submitter
from benchmark.terminal import agrees
from benchmark.units import counted

log = logging.getLogger(__name__)

MOST_LISTED = 10


def run_on_slurm(plan: Plan) -> int:
    standings = survey(folders_of(plan), settled_jobs(plan))
    if plan.for_want_of_slurm:  # squeue has just answered, so `quick` was chosen in error
        raise UserError("`scontrol ping` got no answer. Try again, or name the profile.")
    log.info("%s", " ".join(plan.notes))
    log.info("%s", summary([one.state for one in standings]))
    if all(one.state == "done" for one in standings):
        return conclude(plan, standings)
    idle = [one for one in standings if one.needs_a_run]
    for one in idle:
        if one.reason:
            log.warning("the last attempt at %s", describe_failure(one))
    cells = [one.folder.cell for one in idle]
    submitter = Submitter(plan, cells)
    if cells:
        question = f"Submit {counted(len(cells), 'job')}?"
        if show_cost(plan, idle) and plan.confirm and not agrees(question):
            print("Nothing was submitted.", file=sys.stderr)
            return 1
        log.info("Checking the data and the settings here, since the nodes may be offline.")
        plan, cells = checked(plan, cells, at_once=plan.site.max_jobs or len(cells))
    outcome = submitter.submit(plan, cells)
    _explain(outcome, plan)
    if plan.wait:
        standings = _wait(plan, submitter, outcome.left)
        return conclude(plan, standings, [one for one in standings if one.state != "done"])
    if not outcome.submitted and not outcome.left:
        print("Nothing to submit: every cell is done, queued or running.")
    standings = survey(folders_of(plan))
    if any(one.state in UNDER_WAY for one in standings):
        log.info(
            "You can log off. benchmark.status, with the same settings, shows how far they are."
        )
    return conclude(plan, standings)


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


def _wait(plan: Plan, submitter: Submitter, left: Sequence[Cell]) -> list[Standing]:
    def top_up() -> bool:
        nonlocal left
        outcome = submitter.submit(plan, left)
        if outcome.refusal and not outcome.refusal.is_submit_limit:
            _explain(outcome, plan)
        left = outcome.left
        return bool(left)

    try:
        log.info("Waiting. Ctrl-C ends only the waiting.")
        standings = follow(plan, top_up if left else None)
    except KeyboardInterrupt:
        print("Stopped waiting. The jobs go on; benchmark.status can cancel them.", file=sys.stderr)
        sys.exit(130)
    why = "held back by the submit limit"
    ids = {cell.evaluation_id for cell in left}
    return [replace(x, reason=why) if x.folder.cell.evaluation_id in ids else x for x in standings]
