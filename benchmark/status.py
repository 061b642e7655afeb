"""Show the state of each cell of a grid, or cancel its jobs. It takes the sweep's settings.

  delta-bench status +grid=table1
  delta-bench status +grid=ambiguous seeds=[0,1,2] format=json
  delta-bench status +grid=table1 methods=[vanilla] cancel=true

With no grid named, it shows the cells of Tables 1 to 4.
"""

from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.errors import UserError
from benchmark.launch.budget import plan_within_budget
from benchmark.launch.slurm.monitor import cancel_jobs
from benchmark.reporting.status_table import show_states
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "status", __doc__)
    plan = plan_within_budget(arguments, default_grid="all").with_renderers()
    if plan.cancel:
        if "grid" not in arguments.values or plan.dry_run:
            raise UserError("cancel=true needs +grid=NAME, and no dry_run")
        cancel_jobs(plan)
    show_states(plan)
    return 0


if __name__ == "__main__":
    run_command(main)
