"""Stopping a cell part of the way, as Ctrl-C does."""

import pytest

from benchmark.launch.run_cell import run_cell
from benchmark.runs.folder import RunFolder


def stop_after(done, cell, site, stage="training"):
    def on_progress(*now):
        if now[:2] == (stage, done):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(cell, site, on_progress)
    return RunFolder(site.results_dir, cell)
