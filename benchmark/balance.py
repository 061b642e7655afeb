"""Draw images that fill up a folder's rare classes, and measure whether they help a classifier.

  delta-bench balance dataset.images=photos dataset.labels=labels.csv out_dir=synthetic
  delta-bench balance dataset.images=photos out_dir=synthetic per_class=500 dry_run=true

It first says how long it will take on this machine, and a dry run stops there. Every class is
filled up to per_class images, which by default is the size of the largest. It takes the settings of
`delta-bench train`, with dataset=folder annotation=given method=delta_fast_probe profile=latent
render=true resolution=96 extractor=none. On a GPU, add renderer.profile=small. If the folder has no
test split, a fifth of each class is held out. docs/photographs.md explains the result.
"""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmark.config.arguments import Arguments, parse_arguments
from benchmark.config.metadata import is_folder
from benchmark.config.plan import Plan, plan_runs
from benchmark.config.settings import coerce, home_expanded, require_count
from benchmark.errors import UserError
from benchmark.launch.dispatch import execute
from benchmark.runs.folder import RunFolder
from benchmark.support.files import nearest_existing
from benchmark.support.terminal import confirm, duration_text, print_columns, run_command

DEFAULTS = {"dataset": "folder", "annotation": "given", "method": "delta_fast_probe"}
DEFAULTS |= {"profile": "latent", "extractor": "none"}
RESOLUTION, TEST_SHARE = 96, 0.2


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv, "balance", __doc__)
    values = dict(arguments.values)
    out_dir, per_class = values.pop("out_dir", None), values.pop("per_class", None)
    dry_run = coerce(False, "dry_run", values.pop("dry_run", False))
    if per_class is not None:
        require_count("per_class", per_class)
    if out_dir is None:
        raise UserError("name a new folder for the images: out_dir=DIR")
    plan = plan_balance(replace(arguments, values=values))
    (cell,), site = plan.cells, plan.site
    _check_out_dir(out_dir := home_expanded(out_dir), values.get("dataset.images"))

    from benchmark.launch.balancing import Balancing  # torch takes seconds to import.

    balancing = Balancing(cell, site, per_class)
    seconds = balancing.seconds()
    print_columns(["Step", "Time"], [[step, duration_text(x)] for step, x in seconds.items()])
    print(f"In all, about {duration_text(sum(seconds.values()))} on this machine.", flush=True)
    if dry_run:
        return 0
    if plan.confirm and not confirm("Start? Ctrl-C loses no training."):
        print("Nothing was started.", file=sys.stderr)
        return 1
    if status := execute(replace(plan, shows_results=False, wait=True)):
        return status
    print(f"\n{balancing.write(RunFolder(site.results_dir, cell).path, out_dir)}")
    print(f"Images: {out_dir}, with this report as README.md")
    return 0


def _check_out_dir(out_dir: Path, images: str | None) -> None:
    if out_dir.exists() and (not out_dir.is_dir() or any(out_dir.iterdir())):
        raise UserError(f"out_dir={out_dir} holds other files. Name a new or an empty folder.")
    if images and out_dir.resolve().is_relative_to(home_expanded(images).resolve()):
        raise UserError(f"in dataset.images, out_dir={out_dir} would later be read as real images")
    above = nearest_existing(out_dir.absolute().parent)
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise UserError(f"out_dir={out_dir} cannot be made, since {above} takes no new folder")


def plan_balance(arguments: Arguments) -> Plan:
    own = (
        {"resolution": RESOLUTION} if arguments.values.get("dataset", "folder") == "folder" else {}
    )
    values = DEFAULTS | own | arguments.values | {"render": True}
    plan = plan_runs(replace(arguments, values=values))
    dataset = plan.cells[0].dataset
    if is_folder(dataset.settings()) and not dataset.hints["_size_"]["test_images"]:
        values = {"dataset.test_share": TEST_SHARE} | values
        plan = plan_runs(replace(arguments, values=values))
    if plan.cells[0].renderer is None:
        raise UserError(f"method {values['method']} draws no samples. Leave `method` out.")
    return plan


if __name__ == "__main__":
    run_command(main)
