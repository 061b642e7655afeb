"""Write Table 1 from every result file in results_dir. Nothing is trained.

python -m benchmark.report
python -m benchmark.report results_dir=results/reference reports_dir=reports
"""

from collections.abc import Sequence

from benchmark.errors import UserError
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.plan import plan_report
from benchmark.reporting.report import write_report
from benchmark.reporting.results import read_runs, result_files
from benchmark.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    site, profile = plan_report(parse_arguments(argv, "report", __doc__))
    runs = read_runs(result_files(site.results_dir))
    runs = [run for run in runs if profile in (None, run.profile)]
    if not runs:
        which = f" of profile {profile}" if profile else ""
        raise UserError(f"no results{which} in {site.results_dir}. Run `make table1` first.")
    write_report(runs, site.reports_dir, name="table1", title="Table 1")
    return 0


if __name__ == "__main__":
    run_command(main)
