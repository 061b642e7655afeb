"""A reduced experiment: a grid's cells with the networks and steps that fit a budget of time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchmark.config.cell import Cell, settings_id
from benchmark.config.composer import Composer
from benchmark.config.settings import flatten

HOURS = "budget_hours"
# The paper's networks shrink by these rungs, down to about those of the profile `small`.
LADDERS = {
    "delta_core.networks.DDPMpp": {
        "width": (128, 96, 64, 64, 48, 32, 32),
        "blocks": (4, 3, 3, 2, 2, 2, 1),
    },
    "delta_core.networks.DiT": {
        "width": (384, 320, 256, 256, 192, 192, 128),
        "depth": (12, 12, 12, 8, 8, 6, 6),
    },
    "baselines.WideResNet": {"widen": (10, 8, 6, 4, 3, 2, 2)},
}
RUNGS = min(len(sizes) for ladder in LADDERS.values() for sizes in ladder.values())


def reduced(cell: Cell, composer: Composer, hours: float, size: Mapping[str, int]) -> Cell:
    """The budget stands for the `size` among the overrides, so the methods share one table."""
    names = cell.dataset.name, cell.annotation.name, cell.method.name
    small = composer.cell(*names, cell.seed, {**cell.overrides, **size})
    shared = cell.method.display.get("table_budget", {}) | {"steps": None}
    method = replace(small.method, display=cell.method.display | {"table_budget": shared})
    overrides = {key: x for key, x in cell.overrides.items() if key != "steps"}
    return replace(small, method=method, overrides=overrides | {HOURS: hours})


def size_key(cell: Cell) -> str:
    """Cells that differ only in their labels or their seed get the same size."""
    own = {k: x for k, x in cell.overrides.items() if not k.startswith("annotation.")}
    return f"{cell.dataset.name} {cell.method.name} {settings_id(own)}"


def shrunk(cell: Cell, rung: int) -> Iterator[tuple[str, int]]:
    """Yield the settings that this rung lowers. One that the user or the grid has set stays."""
    settings = dict(flatten(cell.method.arguments, "method."))
    for key, size in settings.items():
        network, _, name = key.rpartition(".")
        ladder = LADDERS.get(str(settings.get(f"{network}._target_")), {}).get(name)
        if ladder and rung and ladder[rung] < size and key not in cell.overrides:
            yield key, ladder[rung]
