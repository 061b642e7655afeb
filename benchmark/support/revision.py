"""Which version and which commit the running code is."""

import subprocess
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FROZEN_COMMIT = "FROZEN_COMMIT"  # a file in a job's copy of the code, which has no .git


def version() -> str:
    try:
        return metadata.version("delta-bench")
    except metadata.PackageNotFoundError:  # a checkout that is only on PYTHONPATH
        return "(not installed)"


def commit(checkout: Path = CHECKOUT) -> str | None:
    """With -dirty after uncommitted edits; None when the code is not in a checkout of its own."""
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
