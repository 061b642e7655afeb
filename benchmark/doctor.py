"""Check what a sweep's jobs will need, before they wait in a queue. Each fault comes with its fix.

  delta-bench doctor +grid=demo
  delta-bench doctor +grid=table1 site=slurm hydra.launcher.partition=gpu trial=true

Give it the settings of the sweep; the default grid is table1. Like the sweep, it downloads missing
data and weights, unless you write download=false. If all is well, trial=true then runs the
costliest cell for about two minutes, as a job if the sweep would submit jobs.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchmark.config.arguments import parse_arguments
from benchmark.config.settings import coerce
from benchmark.launch.slurm.monitor import plan_here
from benchmark.support.terminal import counted, passes, run_command

DEFAULT_GRID = "table1"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "doctor", __doc__)
    values = dict(arguments.values)
    wants_trial = coerce(False, "trial", values.pop("trial", False))
    arguments = replace(arguments, values=values)
    plan, _ = plan_here(arguments, DEFAULT_GRID)

    from benchmark.diagnostics.site_checks import checks, trial  # It imports torch.

    print(f"{plan.grid.title}: {counted(len(plan.cells), 'cell')}. {' '.join(plan.notes)}")
    wanted = checks(plan) | ({"trial": partial(trial, arguments=arguments)} if wants_trial else {})
    failed: list[str] = []
    for name, check in wanted.items():
        if (name == "weights" and "data" in failed) or (name == "trial" and failed):
            print(f"skipped {name}: mend the above first.")
        elif not passes(name, partial(check, plan)):
            failed.append(name)
    print(f"{counted(len(failed), 'check')} failed." if failed else "All passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    run_command(main)
