"""Tables and pictures, which are pure functions of result files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.config.swept import setting_text
from benchmark.reporting.results import read_runs, result_files

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = [
    *("dataset", "annotation", "method", "seed", "profile", "steps", "split", "extractor"),
    *("overrides", "settings_id", "path", "metric", "value", "pretrained"),
]


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Return a row for each run and metric. docs/formats.md lists the columns."""
    import pandas as pd  # No command needs it, so none should wait for it.

    runs, rows = read_runs(result_files(Path(results_dir))), []
    changed = sorted({key for run in runs for key in run.overrides} - set(COLUMNS))
    for run in runs:
        about, values = run.about(), {key: run.setting(key) for key in changed}
        about |= {key: setting_text(x) if isinstance(x, list) else x for key, x in values.items()}
        rows += [about | {"metric": name, "value": value} for name, value in run.metrics.items()]
    return pd.DataFrame(rows, columns=COLUMNS + changed).astype({"value": float})
