"""With DELTA_BENCH_NO_SKIPS=1, a skip that is not listed here is a failure."""

import os

import pytest

HARDWARE = ("needs a GPU", "the pretend GPU would be a real one")
# A skip that names one of these is expected only while that variable is unset.
DATA_VARIABLES = ("DELTA_BENCH_CIFAR_DIR", "DELTA_BENCH_CIFAR_N_DIR", "DELTA_BENCH_TEST_DINOV2")


def is_expected(reason):
    unset = [name for name in DATA_VARIABLES if not os.environ.get(name)]
    return any(words in reason for words in (*HARDWARE, *unset))


def _judged(report):
    strict = os.environ.get("DELTA_BENCH_NO_SKIPS") == "1"
    if strict and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not is_expected(reason):
            report.outcome = "failed"
            report.longrepr = f"DELTA_BENCH_NO_SKIPS=1 does not allow this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """For a whole module that skips, as after importorskip."""
    return _judged((yield))
