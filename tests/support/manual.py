"""The manual's pages, and the stored results behind its figures."""

import runpy
from functools import cache
from types import SimpleNamespace

from helpers import TESTS

ROOT = TESTS.parent
REFERENCE, EXAMPLE = ROOT / "results" / "reference", ROOT / "reports" / "example"
PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{x.name}" for x in ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@cache
def load_hooks():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "hooks.py")))


@cache
def load_filler():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "fill_manual.py")))
