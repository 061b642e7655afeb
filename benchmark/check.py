"""Run the tests that every method must pass, on each kind of label that it takes.

  delta-bench check --config-dir lab method=mine
  delta-bench check --config-dir lab method.network=mine

The second tests a network of yours, inside DELTA unless you name another method.
docs/extending.md explains them.
"""

import logging
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path

from benchmark.config import networks
from benchmark.config.arguments import Request, parse_arguments
from benchmark.errors import UserError
from benchmark.support.terminal import run_command


def main(argv: Sequence[str] | None = None) -> int:
    request = Request(parse_arguments(argv, "check", __doc__))
    usual = "delta" if networks.KEY in request.rest else None
    site, method = request.site(), request.required_name("method", usual)

    # torch takes seconds to import
    from benchmark.diagnostics.method_checks import CHECKS, CheckError, Trial, small_cells

    cells = small_cells(request.catalogue, method, request.rest, site)
    logging.getLogger("benchmark").setLevel(logging.ERROR)  # so short a run earns warnings
    failures = 0
    for kind, cell in cells.items():
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(cell, site, cells, Path(scratch))
            for check in CHECKS:
                name = f"{kind} labels: {check.__name__.replace('_', ' ')}"
                try:
                    check(trial)
                    print(f"ok      {name}", flush=True)
                except (CheckError, UserError) as error:
                    failures += 1
                    print(f"FAILED  {name}: {error}", flush=True)
                    if check is Trial.its_network_fits:  # the others would only stumble over it
                        return 1
                except Exception:  # in the method's code, where its author needs to see the line
                    print(f"FAILED  {name}\n{traceback.format_exc()}")
                    return 1
    print(f"{failures} of {len(cells) * len(CHECKS)} checks failed." if failures else "All passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    run_command(main)
