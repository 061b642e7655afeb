"""Train and evaluate one cell. Run it again to resume.

  python -m benchmark.train annotation=random method=delta
  python -m benchmark.train dataset=fashion_mini annotation=sym40 method=delta seed=1 steps=200 \\
      method.posterior=transition
  python -m benchmark.train -m seed=0,1 hydra/launcher=submitit_slurm

docs/commands.md lists every setting.
"""

import logging
from collections.abc import Sequence
from functools import partial

from benchmark.execution.dispatch import execute
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_runs
from benchmark.runs.folder import RunFolder
from benchmark.runs.result_file import labels_beside
from benchmark.terminal import progress_bars, run_command

log = logging.getLogger("benchmark.train")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "train", __doc__)
    plan = plan_runs(arguments)
    if arguments.multirun or plan.site.scheduler == "slurm":
        return execute(plan)
    cell, site = plan.cells[0], plan.site
    if result := RunFolder(site.results_dir, cell).result():
        log.info("%s is already done.", cell.title)
    else:
        from benchmark.training.run import run_cell  # torch takes seconds to import

        with progress_bars() as bars:
            result = run_cell(cell, site, partial(bars.update, cell.title))

    from benchmark.reporting.report import show_results

    show_results([result], cell.title)
    print(f"Result: {result}")
    if (labels := labels_beside(result)).exists():
        print(f"Labels: {labels}, with a contact sheet beside it")
    return 0


if __name__ == "__main__":
    run_command(main)
