"""Write each image's class probabilities, by a finished run, to a CSV file.

  delta-bench classify run=results/NAME images=new_photos out_file=predictions.csv

The file has the columns `file`, `predicted` and one p(CLASS) for each class. By default it is
predictions.csv in the run's folder. Images that cannot be read are named at the end. It replaces
earlier predictions, and any other file only with overwrite=true. It reads 16-bit images with the
run's dataset.bit_depth, unless you give another as bit_depth=.
"""

from collections.abc import Sequence
from functools import partial

from benchmark.config.arguments import parse_arguments
from benchmark.config.plan import plan_inference
from benchmark.config.settings import home_expanded
from benchmark.datasets.importing.problems import DataError
from benchmark.errors import UserError
from benchmark.support.terminal import counted, progress_bars, run_command


def main(argv: Sequence[str] | None = None) -> int:
    defaults = {"images": None, "out_file": None, "overwrite": False, "bit_depth": None}
    run, site, s = plan_inference(parse_arguments(argv, "classify", __doc__), defaults)
    if s["images"] is None:
        raise UserError("name the folder to classify: images=DIR")
    if s["bit_depth"] not in (None, *range(8, 17)):
        raise UserError(f"bit_depth must be from 8 to 16, not {s['bit_depth']}")
    out_file = home_expanded(s["out_file"]) if s["out_file"] else run / "predictions.csv"

    from benchmark.models.classifying import write_predictions  # torch takes seconds to import.
    from benchmark.models.saved_model import open_for_use

    with progress_bars() as bars:
        opened = open_for_use(run, site, partial(bars.update, run.name))
        count, faults = write_predictions(*opened, site, out_file, s)
    if count:
        print(f"Probabilities of {counted(count, 'image')}: {out_file}", flush=True)
    if faults:
        raise UserError(DataError(str(home_expanded(s["images"])), faults).listing())
    return 0


if __name__ == "__main__":
    run_command(main)
