"""Which of my labels are wrong? It writes labels.csv, and a page that shows the suspects.

  delta-bench relabel dataset.images=photos dataset.labels=labels.csv
  delta-bench relabel dataset.images=folder_of_class_folders
  delta-bench relabel dataset.images=photos method.encoder=facebook/dinov2-base

It takes the settings of `delta-bench train`, with dataset=folder annotation=given method=probe
profile=pretrained. With another method, several ranks or SLURM, it runs that cell.
docs/own_data.md explains what it writes.
"""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import Plan, plan_runs
from benchmark.errors import UserError
from benchmark.launch.dispatch import execute, run_alone
from benchmark.runs.folder import LABELS, LABELS_PAGE, RunFolder, file_beside
from benchmark.runs.records import read_result
from benchmark.support.terminal import run_command

DEFAULTS = {"dataset": "folder", "annotation": "given", "method": "probe", "profile": "pretrained"}
PROBE = "baselines.pretrained.probe.Probe"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "relabel", __doc__)
    values = DEFAULTS | arguments.values
    if values["method"] != DEFAULTS["method"]:  # A generator's samples need no scores here.
        values.setdefault("extractor", "none")
    plan = plan_runs(replace(arguments, values=values))
    (cell,), site = plan.cells, plan.site
    run = RunFolder(site.results_dir, cell)
    in_this_process = site.scheduler == "local" and site.world_size == 1
    # A finished cell has the answer already, and its owner may have edited that labels.csv.
    if cell.method.target != PROBE or not in_this_process or run.result():
        return _run_cell(plan, run)

    from benchmark.launch.relabelling import relabel  # torch takes seconds to import.

    folder, counts, test_images = relabel(cell, site)
    _show(counts, test_images, folder / LABELS, folder / LABELS_PAGE)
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
    _show(result["label_review"], result["protocol"].get("accuracy_images", 0), *files)
    print(f"Result: {path}")
    return 0


def _show(counts: Mapping[str, Any], test_images: int, table: Path, page: Path) -> None:
    from benchmark.cleaning.findings import summary_lines  # torch takes seconds to import.

    for line in summary_lines(counts):
        print(textwrap.fill(line, 80, subsequent_indent="  "))
    if test_images:
        print(f"The {test_images:,} test images' labels were not checked.")
    for title, file in {"Labels:": table, "Page:": page}.items():
        if file.exists():
            print(f"{title:7} {file}")


if __name__ == "__main__":
    run_command(main)
