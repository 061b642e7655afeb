"""`budget_hours`: giving each cell of a sweep the same time, and as large a network as suits it."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.config.arguments import Arguments
from benchmark.config.cell import Cell, settings_id
from benchmark.config.composer import Composer
from benchmark.config.plan import Plan
from benchmark.config.reduction import HOURS, RUNGS, reduced, shrunk, size_key
from benchmark.config.settings import coerce
from benchmark.config.swept import swept_keys, value_of
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError
from benchmark.launch.slurm.monitor import plan_here
from benchmark.runs.estimates import Estimator
from benchmark.support.files import write_atomically
from benchmark.support.terminal import duration_text

ENOUGH_STEPS = 10_000  # A network shrinks until its slowest method gets as many as in `small`.
LEAST_STEPS = 50
SPARE_SHARE = 0.03  # This much of the time is left for the report, and for what is not counted.
Sizes = dict[str, dict[str, int]]  # Each `size_key` has the settings that its cells get.


def plan_within_budget(
    arguments: Arguments,
    default_grid: str | None = None,
    timed: Callable[["Fit"], Sizes] | None = None,
) -> Plan:
    """Plan a grid, reduced if the arguments have a budget.

    A command that starts the cells gives `timed`, which fits them to this machine. Speeds vary, and
    other steps would make other cells, so its first choice is kept in a file.
    """
    values = dict(arguments.values)
    typed = values.pop(HOURS, None)
    plan, composer = plan_here(replace(arguments, values=values), default_grid)
    if typed is None:
        return plan
    if (hours := coerce(0.0, HOURS, typed)) <= 0:
        raise UserError(f"{HOURS} must be positive, not {typed}")
    if "steps" in values or "steps" in swept_keys(plan.cells):
        raise UserError(f"{HOURS} chooses the steps, so leave out steps= or {HOURS}=")
    if any(cell.renderer for cell in plan.cells):
        raise UserError(f"{HOURS} does not size a renderer. Leave it out, or render=true.")
    name = settings_id([hours, sorted(cell.evaluation_id for cell in plan.cells)])
    file, notes = plan.site.results_dir / ".budgets" / f"{name}.json", []
    if file.exists():
        sizes = _read(file)
    elif not timed or plan.dry_run or plan.cancel or plan.format != "text":
        sizes = Fit(plan, composer, hours).counted()
        if plan.site.scheduler == "local":
            notes = ["This is for one GPU. A sweep here first times the methods, and fits those."]
    else:
        fit = Fit(plan, composer, hours)
        sizes = timed(fit) if plan.site.scheduler == "local" else fit.counted()
        write_atomically(file, json.dumps({"format": 1, "sizes": sizes}, indent=1))
    cells = [
        reduced(cell, composer, typed, size) if (size := sizes.get(size_key(cell))) else cell
        for cell in _most_telling_first(plan.cells, composer.catalogue)
    ]
    said = "\n".join([" ".join(plan.notes), _given_up(plan.cells, sizes), *notes])
    return replace(plan, cells=cells, notes=[said])


def _read(file: Path) -> Sizes:
    try:
        return dict(json.loads(file.read_bytes())["sizes"])
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{file} is damaged. Delete it to fit the budget anew.") from error


@dataclass(frozen=True)
class Time:
    """A cell's time is linear in its steps. One that is fitted in one go has no `step_seconds`."""

    fixed_seconds: float
    step_seconds: float

    def steps(self, seconds: float) -> int:
        return int((seconds - self.fixed_seconds) / self.step_seconds) if self.step_seconds else 1


class Fit:
    """The search for the sizes of a plan's cells, at the speeds that an estimator gives."""

    def __init__(self, plan: Plan, composer: Composer, hours: float) -> None:
        self.plan, self.composer, self.hours = plan, composer, hours
        self.seconds = 3600 * hours * (1 - SPARE_SHARE)
        self.firsts = {size_key(cell): cell for cell in reversed(plan.cells)}

    def counted(self) -> Sizes:
        """The hours are added up over the devices, as a cluster charges them."""
        estimator = Estimator(self.plan.site)
        networks = self.networks(estimator, self.seconds, 1)
        times = self.times(estimator, networks)
        if unknown := sorted({self.firsts[key].method.name for key in networks.keys() - times}):
            raise UserError(
                f"{HOURS} needs the cost of {', '.join(unknown)}. docs/extending.md says how to "
                "declare it."
            )
        return self.sizes(estimator, networks, times, self.seconds, 1)

    def cells(self, sizes: Sizes) -> dict[str, Cell]:
        """Return one cell of each size."""
        return {k: reduced(x, self.composer, self.hours, sizes[k]) for k, x in self.firsts.items()}

    def times(
        self, estimator: Estimator, networks: Sizes, overhead_seconds: float = 0.0
    ) -> dict[str, Time]:
        """Leave out the cells whose time is not known. A method's stages take its steps."""
        short, long = (
            self.cells({k: x | {"steps": n} for k, x in networks.items()}) for n in (1, 2)
        )
        times = {}
        for key in networks:
            one, two = (estimator(x[key]).seconds(x[key].training.steps) for x in (short, long))
            if one is not None and two is not None:
                times[key] = Time(2 * one - two + overhead_seconds, two - one)
        return times

    def each(self, times: dict[str, Time], seconds: float, at_once: int) -> float:
        """Share the time out. The cells go in rounds, since they all take equally long."""
        each = [times.get(size_key(cell)) for cell in self.plan.cells]
        fixed = [x.fixed_seconds for x in each if x and not x.step_seconds]
        rounds = math.ceil((len(each) - len(fixed)) / at_once)
        return (seconds - sum(fixed) / at_once) / max(1, rounds)

    def networks(self, estimator: Estimator, seconds: float, at_once: int) -> Sizes:
        """Choose each dataset's largest rung on which all of its methods get enough steps."""
        chosen: Sizes = {}
        for rung in range(RUNGS):
            networks = {key: dict(shrunk(x, rung)) for key, x in self.firsts.items()} | chosen
            times = self.times(estimator, networks)
            each = self.each(times, seconds, at_once)
            starved = {
                cell.dataset.name
                for key, cell in self.firsts.items()
                if key in times and times[key].steps(each) < min(ENOUGH_STEPS, cell.training.steps)
                if dict(shrunk(cell, RUNGS - 1)) != networks[key]
            }
            chosen = {
                k: x for k, x in networks.items() if self.firsts[k].dataset.name not in starved
            }
            if not starved:
                break
        return chosen

    def sizes(
        self,
        estimator: Estimator,
        networks: Sizes,
        times: dict[str, Time],
        seconds: float,
        at_once: int,
        overhead_seconds: float = 0.0,
    ) -> Sizes:
        """There are no sizes if the grid fits as it is."""
        whole = [estimator(cell).seconds(cell.training.steps) or 0 for cell in self.plan.cells]
        needed = (sum(whole) + len(whole) * overhead_seconds) / at_once
        if not any(networks.values()) and max(needed, *whole) <= seconds:
            return {}
        self.require_time(times, each := self.each(times, seconds, at_once), LEAST_STEPS)
        return {key: networks[key] | {"steps": x.steps(each)} for key, x in times.items()}

    def require_time(self, times: dict[str, Time], each: float, least_steps: int) -> None:
        for key, one in times.items():
            least = one.fixed_seconds + least_steps * one.step_seconds
            if one.step_seconds and least > each:
                cell = self.firsts[key]
                raise UserError(
                    f"{HOURS}={self.hours:g} leaves {duration_text(max(0, each))} for each cell, "
                    f"and {cell.method.name} on {cell.dataset.name} needs {duration_text(least)} "
                    "to start and be scored.\nGive more hours, choose fewer cells or another "
                    "profile, or lower evaluation.samples_per_class."
                )


def _given_up(cells: Sequence[Cell], sizes: Sizes) -> str:
    if not sizes:
        return "The whole grid fits the budget."
    lines = ["This is a reduced experiment, in which every cell gets the same time:"]
    whole = {size_key(cell): cell for cell in cells}
    for key in [key for key in whole if key in sizes]:
        cell = whole[key]
        changes = ", ".join(
            f"{name.removeprefix('method.')} {size:,} in place of {usual:,}"
            for name, size in sizes[key].items()
            if size != (usual := value_of(cell.settings(), name))
        )
        if changes:
            lines.append(f"  {cell.method.name} on {cell.dataset.name}: {changes}")
    return "\n".join(dict.fromkeys(lines))


def _most_telling_first(cells: Sequence[Cell], catalogue: Catalogue) -> list[Cell]:
    """A verdict needs every method and seed on one annotation, so those cells stay together.

    The first annotation of each kind precedes the second of any. Clean labels decide nothing.
    """
    names = list(dict.fromkeys(cell.annotation.name for cell in cells))
    kinds = [catalogue.load("annotation", name)["kind"] for name in names]
    datasets = list(dict.fromkeys(cell.dataset.name for cell in cells))

    def order(cell: Cell) -> tuple[int, ...]:
        at = names.index(cell.annotation.name)
        rank = kinds[:at].count(kinds[at])
        return kinds[at] == "clean", rank, datasets.index(cell.dataset.name), at, cell.seed

    return sorted(cells, key=order)
