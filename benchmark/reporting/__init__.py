"""Tables and pictures, which are pure functions of result files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Return a row for each run and metric. docs/formats.md lists the columns."""
    # Imported here so that `status`, which lives in this package too, does not wait for pandas.
    from benchmark.reporting.results import read_runs, result_files, tidy

    runs = read_runs(result_files(Path(results_dir)))
    return tidy(runs, {key for run in runs for key in run.overrides})
