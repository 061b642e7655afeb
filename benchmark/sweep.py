"""Run every cell of a grid that is not done, then write its table. Run it again to retry.

  delta-bench sweep +grid=ambiguous
  delta-bench sweep +grid=table1 seeds=[0,1,2] methods=[delta] dry_run=true
  delta-bench sweep +grid=noisy methods=[vanilla,delta] method.posterior=transition
  delta-bench sweep +grid=table1 site=slurm hydra.launcher.partition=gpu max_jobs=8
  delta-bench sweep +grid=table1 profile=paper budget_hours=12

docs/commands.md lists every grid, docs/settings.md every setting, and docs/slurm.md a cluster's.
"""

from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import Plan
from benchmark.errors import UserError
from benchmark.launch.budget import plan_within_budget
from benchmark.launch.dispatch import execute
from benchmark.launch.pilot import timed_sizes
from benchmark.reporting.columns import chosen_metrics
from benchmark.reporting.status_table import show_states
from benchmark.runs.slurm_jobs import controller_answers
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    plan = plan_within_budget(parse_arguments(argv, "sweep", __doc__), timed=timed_sizes)
    chosen_metrics(plan.grid.metrics)  # A mistyped one must not wait for the report.
    if plan.cancel:
        raise UserError("cancel=true goes with `delta-bench status`")
    if plan.dry_run:
        show_states(whole := plan.with_renderers(), _sbatch_options(whole))
        return 0
    if plan.format != "text":
        raise UserError("format=json goes with dry_run=true, or with `delta-bench status`")
    return execute(plan)


def _sbatch_options(plan: Plan) -> dict[str, list[str]] | None:
    """Away from the cluster, no partition is known, so none limits the time."""
    if plan.site.scheduler != "slurm":
        return None
    from benchmark.launch.slurm.resources import Partitions
    from benchmark.launch.slurm.sbatch import sbatch_options  # submitit is slow to import.

    partitions = Partitions.read() if controller_answers() else Partitions({}, None, known=False)
    return sbatch_options(plan.cells, plan.site, partitions)


if __name__ == "__main__":
    run_command(main)
