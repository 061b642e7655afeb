"""Reading result.json. docs/results.md describes the format."""

import json
import math
from pathlib import Path
from typing import Any

from benchmark.errors import UserError
from benchmark.planning.cell import settings_id

SCHEMA = 1
SAMPLES, LABELS, MISTAKES = "samples.png", "labels.csv", "mistakes.png"  # of result.json
LABELS_PAGE = "labels.html"
_FIELDS: dict[str, type] = {
    **dict.fromkeys(["dataset", "annotation", "method", "profile", "extractor"], str),
    **dict.fromkeys(["training_id", "evaluation_id", "weights_sha256", "labels_sha256"], str),
    **dict.fromkeys(["schema", "seed", "steps"], int),
    **dict.fromkeys(["metrics", "settings", "overrides", "display", "protocol"], dict),
}


class DamagedResultError(Exception):
    """The file is not a result that can be trusted."""


def read_result(path: Path) -> dict[str, Any]:
    try:
        result = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedResultError(f"{path} is damaged: it is not valid JSON") from error
    if not isinstance(result, dict):
        raise DamagedResultError(f"{path} is damaged: it is not a JSON object")
    if isinstance(result.get("schema"), int) and result["schema"] > SCHEMA:
        raise UserError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
    for key, kind in _FIELDS.items():
        if not isinstance(result.get(key), kind):
            raise DamagedResultError(f"{path} is damaged: `{key}` is missing or of the wrong type")
    if settings_id(result["settings"]) != result["evaluation_id"]:
        raise DamagedResultError(f"{path} is damaged: its settings do not match its id")
    for part in ("dataset", "annotation", "method"):
        shown = result["display"].get(part)
        if not (isinstance(shown, dict) and {"label", "position"} <= shown.keys()):
            raise DamagedResultError(f"{path} is damaged: `display` lacks its {part}")
    for name, value in result["metrics"].items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise DamagedResultError(f"{path} is damaged: metric `{name}` is not a finite number")
    return result


def sheet_beside(result_path: Path, name: str, evaluation_id: str) -> Path:
    """One of the pictures that a method shows of itself."""
    return result_path.with_name(f"{name}.{evaluation_id}.png")


def file_beside(result_path: Path, name: str) -> Path:
    """result.json goes with samples.png, and result.ID.json with samples.ID.png."""
    path = result_path.with_name(name)
    return path.with_stem(result_path.stem.replace("result", path.stem, 1))


def labels_beside(result_path: Path) -> Path:
    return file_beside(result_path, LABELS)


def samples_beside(result_path: Path) -> Path:
    return file_beside(result_path, SAMPLES)
