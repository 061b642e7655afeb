"""Write each image's class probabilities, by a finished run, to a CSV file.

  python -m benchmark.classify run=results/NAME images=new_photos out_file=predictions.csv

docs/own_data.md has more.
"""

from collections.abc import Sequence
from functools import partial

from benchmark.errors import UserError
from benchmark.folders.findings import DataError
from benchmark.planning.arguments import parse_arguments
from benchmark.planning.settings import home_expanded
from benchmark.planning.using import plan_use
from benchmark.terminal import progress_bars, run_command
from benchmark.units import counted


def main(argv: Sequence[str] | None = None) -> int:
    defaults = {"images": None, "out_file": None}
    run, site, s = plan_use(parse_arguments(argv, "classify", __doc__), defaults)
    if s["images"] is None:
        raise UserError("name the folder to classify: images=DIR")
    images = home_expanded(s["images"])
    out_file = home_expanded(s["out_file"]) if s["out_file"] else run / "predictions.csv"

    from benchmark.training.using import Trained  # torch takes seconds to import

    with progress_bars() as bars:
        count, faults = Trained(run, site, partial(bars.update, run.name)).classify(
            images, out_file
        )
    if count:
        print(f"Probabilities of {counted(count, 'image')}: {out_file}", flush=True)
    if faults:
        raise UserError(DataError(str(images), faults).listing())
    return 0


if __name__ == "__main__":
    run_command(main)
