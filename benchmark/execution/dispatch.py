"""Sending a plan to its scheduler."""

from benchmark.execution.checks import without_missing_inception
from benchmark.planning.plan import Plan


def execute(plan: Plan) -> int:
    """Returns the exit status. Each side is imported only when it is wanted."""
    plan = without_missing_inception(plan)
    if plan.site.scheduler == "slurm":
        from benchmark.execution.on_slurm import run_on_slurm

        return run_on_slurm(plan)
    from benchmark.execution.here import run_here

    return run_here(plan)
