"""The arguments of the commands that use a finished run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmark.errors import UserError, unknown
from benchmark.planning.arguments import Arguments
from benchmark.planning.request import Request
from benchmark.planning.settings import Site, home_expanded


def plan_use(
    arguments: Arguments, defaults: Mapping[str, Any]
) -> tuple[Path, Site, dict[str, Any]]:
    """The run's folder, the site, and a value for each of the command's own settings."""
    request = Request(arguments)
    site, run = request.site(), request.take("run")
    values = {key: request.take(key, default) for key, default in defaults.items()}
    for key in request.rest:
        raise unknown("setting", key, ["run", *defaults, "device", "threads"])
    if run is None:
        raise UserError("name a finished run's folder: run=results/NAME")
    if not (folder := home_expanded(run)).exists():
        raise UserError(f"run={folder} does not exist")
    folder = folder.parent if folder.is_file() else folder
    return folder, request.with_all_cores(site) if _is_pretrained(folder) else site, values


def _is_pretrained(run: Path) -> bool:
    with suppress(
        OSError, ValueError, LookupError, TypeError
    ):  # opening the run says what is wrong
        return "pretrained" in json.loads((run / "result.json").read_bytes())["display"]["method"]
    return False
