"""Write every table, figure and claim from the results in results_dir. It trains nothing.

  delta-bench report
  delta-bench report results_dir=results/reference reports_dir=reports

Open index.html in reports_dir to read it. Add profile=NAME to report only that profile.
results_dir may list several folders, as in [mine,theirs], and their sub-folders are read too.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchmark.config.arguments import Arguments, parse_arguments
from benchmark.config.plan import plan_report
from benchmark.errors import UserError
from benchmark.reporting.full_report import write_pdf, write_review
from benchmark.reporting.leaderboard import PAGE
from benchmark.reporting.missing_cells import GridMatcher, sweep_command
from benchmark.reporting.results import format_override, read_runs, result_files
from benchmark.reporting.sections import Section
from benchmark.reporting.status_table import summary
from benchmark.support.terminal import print_columns, run_command


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "report", __doc__)
    site, folders, own = plan_report(arguments)
    profile = own["profile"] and str(own["profile"])
    skipped: list[Path] = []
    runs = read_runs(result_files(*folders), skipped)
    runs = [run for run in runs if profile in (None, run.profile)]
    if not runs:
        which = f" of profile {profile}" if profile else ""
        raise UserError(
            f"no results{which} in {site.results_dir}. Run `make table1` first.\nIf you have, "
            "`delta-bench status +grid=table1` says what became of its cells."
        )
    matcher = GridMatcher(runs, site.results_dir, arguments.config_dir, profile)
    sections = write_review(runs, matcher, skipped, site.reports_dir)
    _print(sections, arguments, site.results_dir)
    print(f"\nReport: {site.reports_dir / 'index.html'}, with its tables and figures beside it")
    print(f"Leaderboard: {site.reports_dir / PAGE}")
    if pdf := write_pdf(sections, site.reports_dir):
        print(f"PDF:    {pdf}")
    return 0


def _print(sections: Sequence[Section], arguments: Arguments, results_dir: Path) -> None:
    """The printed commands name the folders that were typed, which the report's files omit."""
    typed = {k: str(results_dir) if k == "results_dir" else x for k, x in arguments.values.items()}
    where = [format_override(key, x) for key, x in typed.items() if key != "profile"]
    where += ["--config-dir", str(arguments.config_dir)] if arguments.config_dir else []
    first, glance, *_ = sections
    for text in [*(f"{lead}. {text}" for lead, text in first.findings.items()), *first.notes]:
        print(textwrap.fill(text, 80, break_on_hyphens=False), end="\n\n")
    print(*glance.notes, sep="\n")
    for layout in glance.layouts[:-1]:
        (block,) = layout.blocks
        print(f"\n{layout.title}")
        headings, *lines = ([one.text for one in line] for line in block.headings + block.lines)
        print_columns(headings, lines)
    print()
    for section in sections:
        if grid_runs := section.grid_runs:
            print(f"{section.title}. {summary([run.state for run in grid_runs.runs])}")
            for fill in grid_runs.fills:
                print(f"  {sweep_command([*fill, *where])}")


if __name__ == "__main__":
    run_command(main)
