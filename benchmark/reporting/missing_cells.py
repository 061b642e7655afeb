"""Matching a folder's results with the cells that a grid asks for, to find those that it lacks."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark.config.arguments import Arguments
from benchmark.config.cell import Cell
from benchmark.config.plan import PAPER_DATASETS, plan_grid
from benchmark.errors import UserError
from benchmark.reporting.results import Run, format_override, grouped, section_of
from benchmark.runs.folder import RunFolder
from benchmark.runs.status import UNDER_WAY, read_statuses_anyhow

MAKE_TARGETS = ("table1", "table2", "table3", "table4", "table5")


@dataclass(frozen=True)
class GridRuns:
    """A grid's own cells, done or not, under each of the conditions that it was run in.

    `fills` holds the arguments of the sweeps that would run the unfinished ones.
    """

    runs: list[Run] = field(default_factory=list)
    fills: list[list[str]] = field(default_factory=list)

    @property
    def states(self) -> Counter[str]:
        return Counter(run.state for run in self.runs)


@dataclass(frozen=True)
class Sweep:
    """A grid's runs under some conditions, which are the settings that are typed for it."""

    conditions: dict[str, Any]
    runs: list[Run]
    unfinished_folders: set[str]
    is_begun: bool

    @property
    def started(self) -> set[str]:
        return {run.row_id for run in self.runs if run.state != "missing"}


class GridMatcher:
    def __init__(
        self,
        runs: Sequence[Run],
        results_dir: Path,
        config_dir: Path | None = None,
        only_profile: str | None = None,
    ) -> None:
        self._results_dir, self._config_dir = results_dir, config_dir
        self._plans: dict[str, list[Cell]] = {}
        # A renderer has a profile of its own, which asks for no table.
        renderers = {x.path.parent for x in runs if x.path and section_of(x) == "renderer"}
        runs = [run for run in runs if section_of(run) != "renderer"]
        self._by_settings = grouped(runs, lambda run: run.row_id)
        folders = sorted(set(results_dir.iterdir()) - renderers)
        names = (re.search(r"-([^-]+)-seed(\d+)-\w+$", x.name) for x in folders)
        self._on_disk = [name for name in names if name and only_profile in (None, name[1])]
        self._seeds_on_disk = {int(name[2]) for name in self._on_disk}
        self._placed: set[str] = set()  # These are the folders that some grid has shown.
        found = [self._conditions(seeds[0]) for seeds in self._by_settings.values()]
        found += [{"profile": name[1]} for name in self._on_disk]  # It may have no result yet.
        self._all_conditions = [x for _, x in sorted({repr(x): x for x in found}.items())]

    def gather(self, grid: str) -> GridRuns:
        """Where the grid has no result at all, it is wanted under the plainest conditions."""
        planned = [one for x in self._all_conditions if (one := self._sweep(grid, x)).runs]
        least = min((len(one.conditions) for one in planned), default=0)
        begun = _without_covered([one for one in planned if one.is_begun])
        runs: dict[str, Run] = {}
        fills = []
        for sweep in begun or [one for one in planned if len(one.conditions) == least]:
            undone = [run for run in sweep.runs if run.state != "done" and run.id not in runs]
            runs |= {run.id: run for run in sweep.runs}
            self._placed |= sweep.unfinished_folders
            if seeds := sorted({run.seed for run in undone if run.state not in UNDER_WAY}):
                settings = sweep.conditions | ({} if seeds == [0] else {"seeds": seeds})
                fills.append([f"+grid={grid}", *(format_override(*x) for x in settings.items())])
        return GridRuns(list(runs.values()), fills)

    def other_failures(self) -> list[str]:
        """Name the failed cells that belong to no grid. Gather every grid first."""
        names = sorted({name.string for name in self._on_disk} - self._placed)
        return [name for name in names if (self._results_dir / name / "error.txt").exists()]

    def _sweep(self, grid: str, conditions: dict[str, Any]) -> Sweep:
        """A cell is due at each seed that the grid's own methods have on the same labels.

        At any other seed it counts only if it was begun.
        """
        cells = self._plan(grid, conditions)
        asked = [Run(cell.settings(), cell.overrides, cell.display()) for cell in cells]
        done = [run for one in asked for run in self._by_settings.get(one.row_id, [])]
        own = [run for run in done if section_of(run) == grid]
        fallback = {run.seed for run in own} or {min((run.seed for run in done), default=0)}
        folders, due = [], set()
        for cell, one in zip(cells, asked, strict=True):
            labels = cell.dataset.name, cell.annotation.name
            near = {x.seed for x in own if (x.name("dataset"), x.name("annotation")) == labels}
            have = {run.seed for run in self._by_settings.get(one.row_id, [])}
            for seed in sorted({*(near or fallback), *self._seeds_on_disk} - have):
                folder = RunFolder(self._results_dir, replace(cell, seed=seed))
                due |= {folder} if seed in (near or fallback) else set()
                folders += [folder] if folder in due or folder.path.exists() else []
        statuses = read_statuses_anyhow(folders)
        undone = [x for x in statuses if x.state != "missing" or x.folder in due]
        runs = done + [Run.of_folder(one.folder, one.state) for one in undone]
        # Our own methods also run at other budgets, which ask for none of the paper's tables.
        # A pretrained one counts all the same, since its grids always give it overrides.
        aside = {x.row_id for x in asked if x.overrides and x.declared.ours and not x.pretrained}
        is_begun = any(run.state != "missing" and run.row_id not in aside for run in runs)
        return Sweep(conditions, runs, {one.folder.path.name for one in undone}, is_begun)

    def _conditions(self, run: Run) -> dict[str, Any]:
        """Return the settings with which a sweep would make the run's table."""
        conditions: dict[str, Any] = {"profile": run.profile}
        usual = self._plan("table5", conditions)[:1]
        dataset, theirs = run.name("dataset"), {cell.dataset.name for cell in usual}
        in_grids = dataset in theirs or (dataset in PAPER_DATASETS and theirs == {"cifar10"})
        if not in_grids and run.name("annotation") != "real":
            conditions["dataset"] = dataset
        if any(cell.extractor.name != run.extractor for cell in usual):
            conditions["extractor"] = run.extractor
        others = ("method.", "annotation.", "dataset.variant")  # Each dataset has its own variants.
        return conditions | {k: x for k, x in run.changes.items() if not k.startswith(others)}

    def _plan(self, grid: str, conditions: dict[str, Any]) -> list[Cell]:
        """There are no cells if the conditions do not apply to the grid, or name a missing file."""
        if (key := repr((grid, conditions))) not in self._plans:
            try:
                arguments = Arguments({"grid": grid, **conditions}, self._config_dir)
                self._plans[key] = plan_grid(arguments).cells
            except UserError:
                self._plans[key] = []
        return self._plans[key]


def _without_covered(sweeps: Sequence[Sweep]) -> list[Sweep]:
    """A setting of one dataset leaves a grid's other datasets as they are.

    So several sweeps may hold the same cells, and those that add no begun cell go.
    """
    kept: list[Sweep] = []
    for one in sorted(sweeps, key=lambda one: (-len(one.started), len(one.conditions))):
        if not any(one.started <= other.started for other in kept):
            kept.append(one)
    return sorted(kept, key=lambda one: repr(one.conditions))


def sweep_command(arguments: Sequence[str]) -> str:
    """Write a sweep as it is typed, with make only if no character needs quoting inside ARGS."""
    grid, *settings = arguments
    target = grid.removeprefix("+grid=")
    if target in MAKE_TARGETS and all(re.fullmatch(r"[\w=.,/\[\]-]+", x) for x in settings):
        return f'make {target} ARGS="{" ".join(settings)}"'
    return shlex.join(["python", "-m", "benchmark.sweep", *arguments])
