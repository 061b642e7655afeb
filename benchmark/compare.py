"""Compare a method with its best rival in each cell, and write a table for a paper.

  delta-bench compare method=delta_fast results_dir=[results,results/reference]

Runs are paired by seed, and the intervals are corrected for the number of comparisons. So it takes
fewer seeds to decide fewer of them: choose beforehand with metrics=[...], annotations=[...],
datasets=[...] and profile=NAME. rivals=[...] limits the other methods. The usual metrics are
cw_fid, coverage and accuracy. Runs with changed method settings count only if the method has no
others. The tables go to reports_dir.
"""

import re
import textwrap
from collections.abc import Sequence

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_report
from benchmark.config.settings import as_names
from benchmark.errors import UserError, unknown
from benchmark.reporting.columns import RANKED
from benchmark.reporting.comparison import comparisons
from benchmark.reporting.comparison_report import METHOD, summary, write_comparison
from benchmark.reporting.results import read_runs, result_files
from benchmark.reporting.table import build_tables
from benchmark.support.terminal import print_columns, run_command

OWN = ("method", "metrics", "datasets", "annotations", "rivals")


def main(argv: Sequence[str] | None = None) -> int:
    site, folders, s = plan_report(parse_arguments(argv, "compare", __doc__), dict.fromkeys(OWN))
    runs = [run for run in read_runs(result_files(*folders)) if not run.study_name]
    if not runs:
        raise UserError(f"there is no result in {', '.join(map(str, folders))}")
    if s["method"] is None:
        raise UserError("name the method to compare: method=NAME")
    method, rivals = str(s["method"]), as_names(s["rivals"])
    wanted = {part: as_names(s[f"{part}s"]) for part in ("dataset", "annotation")}
    for part, names in (wanted | {"method": [method, *rivals]}).items():
        for name in set(names) - (present := {run.name(part) for run in runs}):
            raise unknown(f"{part} in these results:", name, present)
    wanted["method"] = rivals and [method, *rivals]
    runs = [x for x in runs if all(x.name(k) in (y or [x.name(k)]) for k, y in wanted.items())]
    runs = [run for run in runs if s["profile"] in (None, run.profile)]
    plain = {run.name("method") for run in runs if not run.changes_to("method")}
    runs = [x for x in runs if not (x.changes_to("method") and x.name("method") in plain)]
    tables = build_tables(runs, "Comparison", as_names(s["metrics"]) or RANKED, exactly=True)
    if not (found := comparisons(tables, method)):
        raise UserError(
            f"no other method has a result on the labels, seeds and settings that {method} has.\n"
            "For the stored ones, add results_dir=[results,results/reference]."
        )
    name = "compare_" + re.sub(r"[^\w.-]", "_", method)
    for layout in write_comparison(found, site.reports_dir, name):
        print(f"\n{layout.title}")
        lines = [[f"{x.text} {x.note}".strip() for x in y] for b in layout.blocks for y in b.lines]
        print_columns([x.text for x in layout.blocks[0].headings[-1]], lines)
    for text in (*summary(found), METHOD):
        print(f"\n{textwrap.fill(text, 80)}")
    print(f"\nTables: {site.reports_dir / name}.tex, .md and .csv")
    return 0


if __name__ == "__main__":
    run_command(main)
