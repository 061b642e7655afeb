"""Which of my labels are wrong? It writes labels.csv, and a page that shows the suspects.

  delta-bench relabel dataset.images=photos dataset.labels=labels.csv
  delta-bench relabel dataset.images=folder_of_class_folders
  delta-bench relabel dataset.images=photos method.encoder=facebook/dinov2-base

It is `delta-bench train` with dataset=folder annotation=given method=probe profile=pretrained, and
takes the same settings. docs/own_data.md explains what it writes.
"""

import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_runs
from benchmark.errors import UserError
from benchmark.runs.folder import LABELS, LABELS_PAGE, RunFolder, file_beside
from benchmark.runs.records import read_result
from benchmark.support.terminal import run_command

DEFAULTS = {"dataset": "folder", "annotation": "given", "method": "probe", "profile": "pretrained"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "relabel", __doc__)
    values = DEFAULTS | arguments.values
    if values["method"] != DEFAULTS["method"]:  # a generator's samples need no scores here
        values.setdefault("extractor", "none")
    plan = plan_runs(replace(arguments, values=values))

    from benchmark.launch.dispatch import execute, run_alone  # pandas is slow to import

    folder = RunFolder(plan.site.results_dir, plan.cells[0])
    if plan.site.scheduler == "slurm" and not folder.result():
        if status := execute(plan):
            return status
        if not folder.result():
            print("When the job has ended, this command shows what it found.", file=sys.stderr)
            return 0
    path = run_alone(plan)
    result = read_result(path)
    if "label_review" not in result:
        raise UserError(f"method {result['method']} infers no labels. Leave `method` out.")

    from benchmark.models.label_review import summary_lines  # torch takes seconds to import

    for line in summary_lines(result["label_review"]):
        print(textwrap.fill(line, 80, subsequent_indent="  "))
    if tests := result["protocol"].get("accuracy_images"):
        print(f"The {tests:,} test images' labels were not checked.")
    for title, name in {"Labels": LABELS, "Page": LABELS_PAGE}.items():
        if (file := file_beside(path, name)).exists():
            print(f"{title + ':':7} {file}")
    print(f"Result: {path}")
    return 0


if __name__ == "__main__":
    run_command(main)
