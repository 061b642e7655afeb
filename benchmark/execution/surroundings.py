"""Planning a grid for the machine that the command is typed on."""

from benchmark.errors import UserError
from benchmark.planning.arguments import Arguments
from benchmark.planning.placement import Surroundings
from benchmark.planning.plan import Plan, plan_grid
from benchmark.runs.jobs import SHARED_FOLDER
from benchmark.slurm.client import controller_answers, is_installed, own_job_id


def plan_here(arguments: Arguments, default_grid: str | None = None) -> Plan:
    around = Surroundings(controller_answers, in_allocation=own_job_id() is not None)
    plan = plan_grid(arguments, default_grid, around)
    # An outage must not turn `make table1` into a quick run that overwrites the paper's table.
    used_slurm = (plan.site.results_dir / SHARED_FOLDER).is_dir()
    if plan.for_want_of_slurm and used_slurm and is_installed():
        raise UserError(
            f"{plan.site.results_dir} has been used with SLURM, and no controller answers now.\n"
            "Try again later, or write site=local to work on this machine."
        )
    return plan
