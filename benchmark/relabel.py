"""Which of my labels are wrong? It writes labels.csv, and a page that shows the suspects.

  delta-bench relabel dataset.images=photos dataset.labels=labels.csv
  delta-bench relabel dataset.images=folder_of_class_folders
  delta-bench relabel dataset.images=photos method.encoder=facebook/dinov2-base

It takes the settings of `delta-bench train`, with dataset=folder annotation=given method=probe
profile=pretrained. With another method, several ranks or SLURM, it runs that cell.
docs/own_data.md explains what it writes.
"""

import hashlib
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.config.arguments import parse_arguments
from benchmark.config.cell import Cell, checked_call, settings_id
from benchmark.config.plan import Plan, plan_runs
from benchmark.config.site import Site
from benchmark.errors import UserError
from benchmark.runs.folder import LABELS, LABELS_PAGE, RunFolder, file_beside
from benchmark.runs.records import read_result
from benchmark.support.files import read_record, write_atomically, write_json
from benchmark.support.terminal import progress_bars, run_command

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
    _clean(cell, site)
    return 0


def _clean(cell: Cell, site: Site) -> None:
    """Run the probe. The cell only carries the settings, and nothing is trained or evaluated."""
    from baselines.pretrained.encoder import ImageEncoder  # torch takes seconds to import.
    from benchmark.cleaning.findings import Findings
    from benchmark.cleaning.review import FILES, write_up
    from benchmark.datasets.loading import build_data, corrupted
    from benchmark.training.build import build_model_files
    from benchmark.training.runtime import Runtime, feature_cache, first_device
    from delta_core.labels.crossfit import ProbeSettings, cross_fit

    runtime = Runtime.choose(site, device := first_device(site.device))
    data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
    # A training id knows only the images' small copies, and not the case of the classes' names.
    originals = hashlib.sha256(data.train.originals.digests.tobytes()).hexdigest()
    inputs = settings_id([cell.training_id, originals, data.class_names, runtime.precision])
    path = site.results_dir / f"relabel-{cell.dataset.name}-{inputs}" / "summary.json"
    lacking = [name for name in FILES if not path.with_name(name).exists()]
    if lacking or not (counts := read_record(dict, path)):
        where, typed = f"method {cell.method.name}", dict(cell.method.arguments)
        model = build_model_files(typed.pop("encoder"), site)
        settings = checked_call(where, ProbeSettings, **typed)
        checked_call(where, settings.require_labels, labels)
        encoder = checked_call(where, ImageEncoder, model, settings.side)
        runtime.apply()
        with progress_bars() as bars:
            cache = feature_cache(site, device, partial(bars.update, cell.dataset.label))
            features = cache(encoder, data.train.originals).to(device)
        found = cross_fit(features, labels, settings, cell.seed).relabelled(labels, encoder.name)
        review = write_up(Findings.in_dataset(data, labels, found), cell.dataset.label)
        for name in lacking:  # A person may have edited the others.
            write_atomically(path.with_name(name), review.files[name])
        write_json(path, counts := review.counts | {"settings": cell.settings()})
    _show(counts, len(data.test), path.with_name(LABELS), path.with_name(LABELS_PAGE))


def _run_cell(plan: Plan, run: RunFolder) -> int:
    from benchmark.launch.dispatch import execute, run_alone  # pandas is slow to import.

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
