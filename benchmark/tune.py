"""Search a method's settings on held-out training images. Run it again to carry on.

  delta-bench tune method=delta annotation=random trials=12
  delta-bench tune method=delta_fast annotation=sym40 metric=likelihood steps=600

It takes the settings of `train`, and searches what the method's file declares under `_search_`.
It chooses by metric=cw_fid, or accuracy for a classifier. metric=likelihood needs no clean labels,
and is the default with annotation=given. The best settings become a method, which is called
METHOD_best unless you give a name=. Trials are proposed trials_at_once=4 at a time, and
dry_run=true shows the state of those that are known so far. docs/research.md explains it.
"""

from collections.abc import Sequence
from dataclasses import replace

from benchmark.config.arguments import parse_arguments
from benchmark.config.search import plan_search
from benchmark.errors import UserError
from benchmark.reporting.columns import OF_SAMPLES, chosen_metrics
from benchmark.reporting.status_table import show_states
from benchmark.support.terminal import run_command

# A trial has none of these but `agreement`, and where it has that, `likelihood` says more.
UNSUITED = {"labels_before", "labels_after", "minutes", "network_calls", "speedup", "agreement"}


def main(argv: Sequence[str] | None = None) -> int:
    search = plan_search(parse_arguments(argv, "tune", __doc__))
    chosen_metrics([search.metric])
    if search.metric in (UNSUITED if search.scores_samples else UNSUITED | OF_SAMPLES):
        raise UserError(f"{search.metric} cannot rank these trials. Try accuracy or likelihood.")

    from benchmark.launch.tuning import planned, run_search  # Optuna is slow to import.
    from benchmark.reporting.trials import comparison, method_file, report_search

    if search.dry_run:
        plan = planned(search)
        show_states(replace(plan, dry_run=True))
        print(f"These are {len(plan.cells)} of the {search.trials} trials.")
        return 0
    method_file(search)
    report_search(search, run_search(search))
    print(f"To compare it with the defaults on the test set:\n  {comparison(search)}")
    return 0


if __name__ == "__main__":
    run_command(main)
