"""Write Table 1 from the results in results_dir, and each other table whose own methods they hold.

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

TABLE_2_MODULES = ("tdsm", "cad", "sbdc", "rtdc")


def _home(run: Run) -> str:
    """The report that the run's method belongs to. A user's own goes to Table 1."""
    package, _, rest = run.settings["method"]["_target_"].partition(".")
    module = rest.removeprefix("diffusion.").partition(".")[0]
    if package != "baselines" or module == "two_stage":
        return "table1"
    if module in TABLE_2_MODULES:
        return "table2"
    return module if module == "cond_prior" else "table3"


def _labels(run: Run) -> tuple[str, str]:
    return run.settings["dataset"]["name"], run.settings["annotation"]["name"]


def main(argv: Sequence[str] | None = None) -> int:
    site, profile = plan_report(parse_arguments(argv, "report", __doc__))
    runs = read_runs(result_files(site.results_dir))
    runs = [run for run in runs if profile in (None, run.profile)]
    if not runs:
        which = f" of profile {profile}" if profile else ""
        raise UserError(f"no results{which} in {site.results_dir}. Run `make table1` first.")
    first, second, third, priors = (
        [run for run in runs if _home(run) == name]
        for name in ("table1", "table2", "table3", "cond_prior")
    )
    if first:
        write_report(first, site.reports_dir, "table1", "Table 1")
    if second:
        compared = [run for run in first if _labels(run) in set(map(_labels, second))]
        write_report([*compared, *second], site.reports_dir, "table2", "Table 2")
    if third:
        classifying = [run for run in (*first, *third) if "accuracy" in run.metrics]
        write_report(classifying, site.reports_dir, "table3", "Table 3", ["accuracy"])
    if priors:
        write_report(priors, site.reports_dir, "cond_prior", "The learned conditional prior")
    return 0


if __name__ == "__main__":
    run_command(main)
