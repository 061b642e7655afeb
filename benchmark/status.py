"""Show the state of each cell of a grid, or cancel its jobs. It takes the sweep's settings.

python -m benchmark.status +grid=table1
python -m benchmark.status +grid=ambiguous seeds=[0,1,2] format=json
python -m benchmark.status +grid=table1 methods=[vanilla] cancel=true
"""

from collections.abc import Sequence

from benchmark.errors import UserError
from benchmark.execution.cancelling import cancel_jobs
from benchmark.execution.surroundings import plan_here
from benchmark.planning.arguments import parse_arguments
from benchmark.reporting.states import show_states
from benchmark.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "status", __doc__)
    plan = plan_here(arguments, default_grid="all")
    if plan.cancel:
        if "grid" not in arguments.values or plan.dry_run:
            raise UserError("cancel=true needs +grid=NAME, and no dry_run")
        cancel_jobs(plan)
    show_states(plan)
    return 0


if __name__ == "__main__":
    run_command(main)
