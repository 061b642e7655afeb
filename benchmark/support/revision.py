"""Where the running code comes from: its version, its commit and the user's own folders."""

import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = ("delta_core", "baselines", "benchmark", "sweeps")
FROZEN_COMMIT = "FROZEN_COMMIT"  # A job's copy of the code has this file in place of .git.


def version() -> str:
    try:
        return metadata.version("delta-bench")
    except metadata.PackageNotFoundError:  # The checkout is only on PYTHONPATH.
        return "(not installed)"


def commit(checkout: Path = CHECKOUT) -> str | None:
    """Name the commit, with -dirty after uncommitted edits. Outside a checkout, return None."""
    if (checkout / FROZEN_COMMIT).is_file():
        return (checkout / FROZEN_COMMIT).read_text(encoding="utf-8").strip() or None
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=checkout, text=True, stderr=subprocess.DEVNULL, timeout=30
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return None


def own_roots(dotted_name: str) -> list[Path]:
    """Find the folders on sys.path that a user's module comes from. A library's module has none."""
    top = dotted_name.partition(".")[0]
    if top in ("", *PACKAGES, *sys.stdlib_module_names) or not (spec := find_spec(top)):
        return []
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    roots = [Path(place).absolute().parent for place in places]
    return [root for root in roots if {"site-packages", "dist-packages"}.isdisjoint(root.parts)]
