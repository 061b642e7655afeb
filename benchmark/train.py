"""Train and evaluate one cell. Run it again to resume.

  delta-bench train annotation=random method=delta
  delta-bench train dataset=fashion_mini annotation=sym40 method=delta seed=1 steps=200 \\
      method.posterior=transition
  delta-bench train -m seed=0,1 hydra/launcher=submitit_slurm
  delta-bench train run=results/NAME

The last form resumes a run with the settings in its folder, whatever the defaults have become.
docs/settings.md lists every setting.
"""

from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.launch.dispatch import execute, run_alone
from benchmark.reporting.grid_report import show_results
from benchmark.runs.folder import labels_beside
from benchmark.runs.resuming import plan_training
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "train", __doc__)
    plan = plan_training(arguments)
    if arguments.multirun or plan.site.scheduler == "slurm":
        return execute(plan)
    result = run_alone(plan)
    show_results([result], plan.cells[0].title)
    print(f"Result: {result}")
    if (labels := labels_beside(result)).exists():
        print(f"Labels: {labels}, with a contact sheet beside it")
    return 0


if __name__ == "__main__":
    run_command(main)
