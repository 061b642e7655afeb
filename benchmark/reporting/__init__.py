"""Tables and pictures, as pure functions of result files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Every result, a row for each (run, metric). docs/formats.md lists the columns."""
    # Imported here so that `status`, which lives in this package too, does not wait for pandas.
    from benchmark.reporting.results import read_runs, result_files, with_settings

    return with_settings(read_runs(result_files(Path(results_dir))))
