"""Write Table 1 from the results in results_dir, and Table 3 if they hold its classifiers.

python -m benchmark.report
python -m benchmark.report results_dir=results/reference reports_dir=reports
"""

from collections.abc import Sequence

from benchmark.errors import UserError
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_report
from benchmark.reporting.report import write_report
from benchmark.reporting.results import Run, read_runs, result_files
from benchmark.terminal import run_command


def _is_table_3s(run: Run) -> bool:
    built_in = run.settings["method"]["_target_"].startswith("baselines.")
    return built_in and run.metrics.keys() == {"accuracy"}


def main(argv: Sequence[str] | None = None) -> int:
    site, profile = plan_report(parse_arguments(argv, "report", __doc__))
    runs = read_runs(result_files(site.results_dir))
    runs = [run for run in runs if profile in (None, run.profile)]
    if not runs:
        which = f" of profile {profile}" if profile else ""
        raise UserError(f"no results{which} in {site.results_dir}. Run `make table1` first.")
    others = [run for run in runs if not _is_table_3s(run)]
    if others:
        write_report(others, site.reports_dir, name="table1", title="Table 1")
    if len(others) < len(runs):
        classifying = [run for run in runs if "accuracy" in run.metrics]
        write_report(classifying, site.reports_dir, "table3", "Table 3", ["accuracy"])
    return 0


if __name__ == "__main__":
    run_command(main)
