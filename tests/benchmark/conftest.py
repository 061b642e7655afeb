import functools
import os
import shutil

import forked
import pytest
from helpers import DELTA_ON_BARS, cell_and_site

from benchmark.evaluation import extractors
from benchmark.launch import pool, run_cell
from benchmark.training import loop, runtime


@pytest.fixture(scope="module", autouse=True)
def _quick():
    """Less of what every cell would repeat: training a judge, importing torch, and asking git."""
    environment = functools.cache(runtime.environment)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extractors, "STEPS", 40)  # enough for the bars
        for module in (loop, run_cell):
            patch.setattr(module, "environment", environment)
        if forked.CAN_FORK:
            patch.setattr(pool, "worker_context", lambda: forked.FORK)
        yield


@pytest.fixture(scope="session")
def cache(cache):
    """Apart from the other tests' cache, whose judges are fully trained."""
    return f"{cache}-quick"


@pytest.fixture
def plan(tmp_path, cache):
    """Plans a tiny cell that saves and logs at every step."""
    often = ["checkpoint_seconds=0", "log_every_steps=1", f"results_dir={tmp_path / 'r'}"]
    return lambda *settings: cell_and_site(*DELTA_ON_BARS, cache, *often, *settings)


@pytest.fixture
def no_label_review(monkeypatch):
    """labels.csv and its pictures take half of a tiny cell's time, and change no metric."""
    monkeypatch.setattr(run_cell, "review_run", lambda *_: None)


@pytest.fixture
def no_pdf(monkeypatch):
    """A report then runs no LaTeX, and draws each figure only as a PNG."""
    monkeypatch.setattr("benchmark.reporting.full_report.ENGINES", ("no-such-engine",))
    monkeypatch.setattr("benchmark.reporting.figures.Picture.pdf", b"")


OFFLINE = ["background-networking", "component-update", "sync", "quic", "gpu", "dev-shm-usage"]


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (program := shutil.which("chromium")) or not (driver := shutil.which("chromedriver")):
        pytest.skip("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "no-first-run", "window-size=1400,900", *(f"disable-{x}" for x in OFFLINE)]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")  # It will not start as root otherwise.
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
