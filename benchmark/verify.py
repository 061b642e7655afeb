"""Check a folder of results for the leaderboard, without running the code that made them.

  delta-bench verify results_dir=results/submissions/NAME

Each result must be whole, follow its profile's protocol and have its cell's hash of the labels. Its
accuracy is computed again from its predictions, and its samples must not copy the training images.
Their scores cannot be checked, since a result does not hold them. Each cell needs seeds 0, 1 and 2.
data_dir says where the datasets are.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_report
from benchmark.errors import UserError
from benchmark.reporting.results import read_runs, result_files
from benchmark.support.terminal import counted, passes, run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "verify", __doc__)
    _, folders, _ = plan_report(arguments)
    if not (paths := result_files(*folders)):
        raise UserError(f"there is no result in {', '.join(map(str, folders))}")

    from benchmark.outside.submission import gaps, verify  # It needs torch, which takes seconds.

    where = {key: x for key, x in arguments.values.items() if key != "results_dir"}
    check = partial(verify, arguments=replace(arguments, values=where))
    passed = [path for path in paths if passes(path.parent.name, partial(check, path))]
    print(f"{len(passed)} of {counted(len(paths), 'result')} passed.")
    for gap in (lacking := list(gaps(read_runs(passed)))):
        print(f"Not ready: {gap}.")
    return 0 if passed == paths and not lacking else 1


if __name__ == "__main__":
    run_command(main)
