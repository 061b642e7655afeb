"""Which of my labels are wrong? It writes labels.csv, and a page on which to review them.

  delta-bench relabel dataset.images=photos dataset.labels=labels.csv
  delta-bench relabel dataset.images=folder_of_class_folders
  delta-bench relabel dataset.images=photos dataset.labels=labels.csv decisions=decisions.csv

It takes the settings of `delta-bench train`, with dataset=folder annotation=given method=probe
profile=pretrained, such as method.encoder=facebook/dinov2-base or dataset.group_column=patient.
With another method, several ranks or SLURM, it runs that cell. docs/own_data.md explains what it
writes, and `delta-bench apply` turns that into a corrected table.
"""

import shlex
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.config.arguments import Arguments, parse_arguments
from benchmark.config.plan import Plan, plan_runs
from benchmark.errors import UserError
from benchmark.launch.dispatch import execute, run_alone
from benchmark.runs.folder import LABELS, LABELS_PAGE, RunFolder, file_beside
from benchmark.runs.records import read_result
from benchmark.support.terminal import run_command

DEFAULTS = {"dataset": "folder", "annotation": "given", "method": "probe", "profile": "pretrained"}
PROBE = "baselines.pretrained.probe.Probe"


def with_defaults(arguments: Arguments) -> Arguments:
    values = DEFAULTS | arguments.values
    if "decisions" in values:
        values["dataset.decisions"] = values.pop("decisions")
    if values["method"] != DEFAULTS["method"]:  # A generator's samples need no scores here.
        values.setdefault("extractor", "none")
    elif values["dataset"] == DEFAULTS["dataset"]:
        values.setdefault("dataset.check_all", True)
    return replace(arguments, values=values)


def main(argv: Sequence[str] | None = None) -> int:
    plan = plan_runs(with_defaults(parse_arguments(argv, "relabel", __doc__)))
    (cell,), site = plan.cells, plan.site
    run = RunFolder(site.results_dir, cell)
    in_this_process = site.scheduler == "local" and site.world_size == 1
    # A finished cell has the answer already, and its owner may have edited that labels.csv.
    if cell.method.target != PROBE or not in_this_process or run.result():
        return _run_cell(plan, run)

    from benchmark.launch.relabelling import relabel  # torch takes seconds to import.

    folder, counts = relabel(cell, site)
    _show(counts, folder / LABELS, folder / LABELS_PAGE)
    return 0


def _run_cell(plan: Plan, run: RunFolder) -> int:
    if plan.site.scheduler == "slurm" and not run.result():
        if status := execute(plan):
            return status
        if not run.result():
            print("When the job has ended, this command shows what it found.", file=sys.stderr)
            return 0
    result = read_result(path := run_alone(plan))
    if "label_review" not in result:
        raise UserError(f"method {result['method']} infers no labels. Leave `method` out.")
    files = file_beside(path, LABELS), file_beside(path, LABELS_PAGE)
    _show(result["label_review"], *files)
    if test_images := result["protocol"].get("accuracy_images"):
        print(f"The {test_images:,} test images' labels were not checked.")
    print(f"Result: {path}")
    return 0


def _show(counts: Mapping[str, Any], table: Path, page: Path) -> None:
    from benchmark.cleaning.summary import summary_lines  # torch takes seconds to import.

    for line in summary_lines(counts):
        print(textwrap.fill(line, 80, subsequent_indent="  "))
    for title, file in {"Labels:": table, "Page:": page}.items():
        if file.exists():
            print(f"{title:7} {file}")
    if "actions" in counts:
        run = shlex.quote(f"run={table.parent}")
        print(
            "Review the page, and download your decisions. For another round, repeat this command\n"
            "with decisions=FILE, which names your latest download. To finish:\n"
            f"  delta-bench apply {run} out_dir=corrected decisions=FILE"
        )


if __name__ == "__main__":
    run_command(main)
