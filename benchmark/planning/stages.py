"""A method's earlier stages. Each is a cell of its own, held inside its owner's settings."""

from dataclasses import replace
from typing import Any

from benchmark.errors import UserError
from benchmark.planning.cell import Cell, Component
from benchmark.planning.settings import BUDGET

STAGE = "_stage_"  # in a setting: the name of the file that describes the stage
STAGE_HINTS = "_stages_"  # in a method's hints: those of its stages


def stages_in(method: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {key: x for key, x in method.items() if isinstance(x, dict) and STAGE in x}


def stage_file(named: Any, label_kind: str, where: str) -> str:
    """`named` is one name, or one for each kind of label."""
    if isinstance(named, dict) and label_kind not in named:
        raise UserError(f"`{STAGE}` in {where} names no method for {label_kind} labels")
    return str(named[label_kind] if isinstance(named, dict) else named)


def stage_cells(cell: Cell) -> dict[str, Cell]:
    """By setting. A stage that is a method as it stands has the training id of that one's cell."""
    return {key: _stage_cell(cell, key, x) for key, x in stages_in(cell.method.arguments).items()}


def _stage_cell(owner: Cell, key: str, settings: dict[str, Any]) -> Cell:
    arguments = dict(settings)
    name, target, version = (arguments.pop(part) for part in (STAGE, "_target_", "version"))
    budget = {part: x for part in BUDGET if (x := arguments.pop(part)) is not None}
    hints = owner.method.hints.get(STAGE_HINTS, {}).get(key, {})
    method = Component(name, target, arguments, label=name, version=version, hints=hints)
    try:
        return replace(owner, method=method, training=replace(owner.training, **budget))
    except (UserError, TypeError) as error:
        raise UserError(f"method.{key}'s budget: {error}") from error


def reusable_cell(cell: Cell, stage: str | None) -> Cell | None:
    """The cell whose training would be that of `stage`, or with None of the method itself."""
    if stage is not None:
        return stage_cells(cell).get(stage)
    return replace(cell, method=cell.method.reuses) if cell.method.reuses else None
