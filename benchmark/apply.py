"""Write a corrected label table, from what `relabel` found and from your decisions.

  delta-bench apply run=results/NAME out_dir=corrected
  delta-bench apply run=results/NAME out_dir=corrected decisions=decisions.csv imagefolder=true

With no decisions it applies only the fixes. imagefolder=true also copies the images into a folder
for each class, and label_studio=true lists those still to check as Label Studio tasks. If the
images have moved, name their folder with images=DIR. It never changes or replaces a file.
"""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmark.cleaning import applying
from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_inference
from benchmark.config.settings import home_expanded
from benchmark.errors import UserError
from benchmark.runs.folder import LABELS, SUMMARY
from benchmark.support.files import read_record
from benchmark.support.terminal import counted, run_command
from delta_core.data.label_text import MISSING, UNLABELLED

DEFAULTS = dict.fromkeys(["out_dir", "decisions", "images"])
DEFAULTS |= dict.fromkeys(["imagefolder", "label_studio"], False)


def main(argv: Sequence[str] | None = None) -> int:
    run, _, s = plan_inference(parse_arguments(argv, "apply", __doc__), DEFAULTS)
    if s["out_dir"] is None:
        raise UserError("name a new folder for the corrected table: out_dir=DIR")
    if not (run / LABELS).is_file():
        raise UserError(f"{run} has no {LABELS}. Name the folder that `delta-bench relabel` wrote.")
    summary, out_dir = read_record(dict, run / SUMMARY) or {}, home_expanded(s["out_dir"])
    root = home_expanded(x) if (x := s["images"] or summary.get("images_dir")) else None
    if root and s["imagefolder"] and out_dir.resolve().is_relative_to(root.resolve()):
        raise UserError(f"out_dir lies in {root}, which would then hold each image twice")
    if (run / "result.json").exists():  # It is a cell's folder, which `relabel` may have run.
        if s["imagefolder"] and not root:
            raise UserError("a cell does not record where its images are. Add images=DIR.")
        print(f"This is a cell, whose {LABELS} has only the training images that it has reviewed.")
    names = [name for name, *_ in summary.get("classes", [])]
    corrected = applying.correct(
        run / LABELS, s["decisions"] and home_expanded(s["decisions"]), names
    )

    files = applying.tables(corrected)
    if s["label_studio"]:
        files |= applying.label_studio_files(corrected, root.resolve().name if root else ".")
    applying.write(out_dir, files, applying.tree_of(corrected, root) if s["imagefolder"] else {})
    _show(corrected, out_dir, root, [*files, *[applying.TREE] * s["imagefolder"]])
    return 0


def _is_plain(name: str) -> bool:
    """Unless the classes are listed, a table reads some names as blanks or as sets."""
    return bool(re.fullmatch(r"[\w -]+", name)) and not (
        name in MISSING or UNLABELLED.fullmatch(name)
    )


def _show(
    corrected: applying.Corrected, out_dir: Path, root: Path | None, names: list[str]
) -> None:
    n = corrected.counts()
    still_open = Counter(x.open_reason for x in corrected.images if x.open_reason)
    print(
        f"The table has {counted(len(corrected.kept), 'image')}. Labels changed: {n['fixed']:,} by "
        f"fixes and {n['decided']:,} by decisions.\n"
        f"Left out: {n['excluded']:,} excluded and {n['unreadable']:,} unreadable."
    )
    if still_open:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in still_open.most_common())
        print(f"Undecided, and kept as given: {reasons}.")
    if still_open["leak"]:
        print("Exclude the leaks before you train. An image may not be in both train and test.")
    print("Written:", ", ".join(str(out_dir / name) for name in names))
    if root:
        settings = [f"dataset.images={root}", f"dataset.labels={out_dir / applying.TABLE}"]
        if not all(map(_is_plain, classes := corrected.class_names)):
            listed = ",".join('"{}"'.format(name.replace('"', '""')) for name in classes)
            settings += [f"dataset.class_names=[{listed}]"]
        print(f"To use it: dataset=folder {shlex.join(settings)}")


if __name__ == "__main__":
    run_command(main)
