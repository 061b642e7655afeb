"""Train and evaluate one cell. Run it again to resume.

  python -m benchmark.train annotation=random method=delta
  python -m benchmark.train dataset=fashion_mini annotation=sym40 method=delta seed=1 steps=200 \\
      method.posterior=transition
  python -m benchmark.train -m seed=0,1 hydra/launcher=submitit_slurm

docs/commands.md lists every setting.
"""

from collections.abc import Sequence

from benchmark.execution.dispatch import execute
from benchmark.execution.here import run_alone
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_runs
from benchmark.runs.result_file import labels_beside
from benchmark.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "train", __doc__)
    plan = plan_runs(arguments)
    if arguments.multirun or plan.site.scheduler == "slurm":
        return execute(plan)
    result = run_alone(plan)

    from benchmark.reporting.report import show_results

    show_results([result], plan.cells[0].title)
    print(f"Result: {result}")
    if (labels := labels_beside(result)).exists():
        print(f"Labels: {labels}, with a contact sheet beside it")
    return 0


if __name__ == "__main__":
    run_command(main)
