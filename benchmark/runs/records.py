"""A cell as JSON, and back: result.json, and the settings.json that a run has from its start."""

import json
import math
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from benchmark.config.cell import PARTS, Cell, Component, settings_id
from benchmark.config.declarations import Declarations
from benchmark.config.settings import Evaluation, Training
from benchmark.errors import UserError
from benchmark.runs.migrations import SETTINGS_FORMAT, migrate

SCHEMA = 1
SETTINGS = "settings.json"
_OF_A_CELL: dict[str, type] = {
    **dict.fromkeys(["dataset", "annotation", "method", "profile", "extractor"], str),
    **dict.fromkeys(["training_id", "evaluation_id"], str),
    **dict.fromkeys(["schema", "seed", "steps"], int),
    **dict.fromkeys(["settings", "overrides", "display"], dict),
}
_OF_A_RESULT = {"weights_sha256": str, "labels_sha256": str, "metrics": dict, "protocol": dict}


class DamagedResultError(Exception):
    """The file is not a result that can be trusted."""


def record_of(cell: Cell) -> dict[str, Any]:
    """Return the keys that say which cell a file is about. Both kinds of file begin with them."""
    return {
        "schema": SCHEMA,
        "settings_format": SETTINGS_FORMAT,
        **cell.coordinates,
        "steps": cell.training.steps,
        "extractor": cell.extractor.name,
        "training_id": cell.training_id,
        "evaluation_id": cell.evaluation_id,
        "settings": cell.settings(),
        "overrides": cell.overrides,
        "display": cell.display(),
    }


def settings_record(cell: Cell) -> dict[str, Any]:
    """Add what running the cell needs. It may hold paths, so it stays out of result.json."""
    stages = {key: asdict(x) for key, x in cell.method.stages_declare.items()}
    declared = {"declares": asdict(cell.method.declares), "stages_declare": stages}
    return record_of(cell) | declared | {"dataset_hints": cell.dataset.hints}


def read_result(path: Path) -> dict[str, Any]:
    """Read a result.json, check it, and bring it up to date."""
    result = _read(path, _OF_A_CELL | _OF_A_RESULT)
    for name, value in result["metrics"].items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise DamagedResultError(f"{path} is damaged: metric `{name}` is not a finite number")
    return result


def read_cell(path: Path) -> Cell:
    """Read a settings.json. The cell stays in that folder, whatever the folder is now called."""
    record = _read(
        path, _OF_A_CELL | dict.fromkeys(["declares", "stages_declare", "dataset_hints"], dict)
    )
    cell, declares = cell_of(record), Declarations(**record["declares"])
    stages = {key: Declarations(**x) for key, x in record["stages_declare"].items()}
    return replace(
        cell,
        dataset=replace(cell.dataset, hints=record["dataset_hints"]),
        method=replace(cell.method, declares=declares, stages_declare=stages),
        stored_as=path.parent.name,
    )


def cell_of(record: dict[str, Any]) -> Cell:
    """Rebuild the cell that a record is about, far enough to build its method."""
    s, evaluation = record["settings"], dict(record["settings"]["evaluation"])
    del evaluation["version"]
    described, parts = s | {"extractor": evaluation.pop("extractor")}, dict[str, Any]()
    for group in PARTS:
        arguments, display = dict(described[group]), record["display"][group]
        name, target, version = (arguments.pop(x, None) for x in ("name", "_target_", "version"))
        parts[group] = Component(name, target, arguments, version, display)
    return Cell(
        **parts,
        seed=s["seed"],
        profile=s["profile"],
        training=Training.read({x.name: s.get(x.name) for x in fields(Training)}, "the run"),
        evaluation=Evaluation(**evaluation),
        val_per_class=s["val_per_class"],
        overrides=record["overrides"],
    )


def _read(path: Path, kinds: dict[str, type]) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedResultError(f"{path} is damaged: it is not valid JSON") from error
    if not isinstance(record, dict):
        raise DamagedResultError(f"{path} is damaged: it is not a JSON object")
    for key, newest in {"schema": SCHEMA, "settings_format": SETTINGS_FORMAT}.items():
        if isinstance(record.get(key), int) and record[key] > newest:
            raise UserError(f"{path} was written by a newer delta-bench. Upgrade to read it.")
    for key, kind in kinds.items():
        if not isinstance(record.get(key), kind):
            raise DamagedResultError(f"{path} is damaged: `{key}` is missing or of the wrong type")
    if settings_id(record["settings"]) != record["evaluation_id"]:
        raise DamagedResultError(f"{path} is damaged: its settings do not match its id")
    for part in PARTS:
        shown = record["display"].get(part)
        if not (isinstance(shown, dict) and {"label", "position"} <= shown.keys()):
            raise DamagedResultError(f"{path} is damaged: `display` lacks its {part}")
    return migrate(record)
