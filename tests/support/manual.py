"""The manual's pages, and the stored results behind its figures."""

import runpy
from functools import cache
from types import SimpleNamespace

from helpers import TESTS

ROOT = TESTS.parent
REFERENCE, EXAMPLE = ROOT / "results" / "reference", ROOT / "reports" / "example"


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def prose(name):
    return " ".join(page(name).split())


@cache
def load_hooks():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "hooks.py")))
