"""What `tune` is asked for: a method's search space, and the cell that each trial is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.config.arguments import Arguments
from benchmark.config.cell import NO_EXTRACTOR, Cell, settings_id
from benchmark.config.metadata import read_declared
from benchmark.config.plan import Plan, plan_runs
from benchmark.config.settings import coerce, record, require_count
from benchmark.config.swept import value_of
from benchmark.config.yaml_files import Catalogue
from benchmark.errors import UserError

OPTIONS: dict[str, Any] = {
    "trials": 12,
    "trials_at_once": 4,
    "metric": None,
    "name": None,
    "dry_run": False,
}
MOST_TRIALS = 1000
REVIEW_IMAGES = 500  # No score needs labels.csv, and this is enough to show a collapsed class.


@dataclass(frozen=True)
class Range:
    """A range in `_search_` runs from `low` to `high`, or lies within a `factor` of the default."""

    low: Any = None
    high: Any = None
    log: bool = False
    factor: float | None = None


Space = dict[str, Range | list[Any]]  # Its keys are those that a user would type.


@dataclass(frozen=True)
class Search:
    arguments: Arguments  # These are the first trial's, which has the defaults.
    first: Plan
    space: Space
    metric: str
    trials: int
    trials_at_once: int
    name: str  # The best settings go into a method's file of this name.
    dry_run: bool
    scores_samples: bool

    @property
    def cell(self) -> Cell:
        return self.first.cells[0]

    @property
    def file(self) -> Path:
        """This file has the trials' settings."""
        return self.first.site.results_dir / "searches" / self.file_name(self.cell.evaluation_id)

    def file_name(self, evaluation_id: str) -> str:
        """Asking for more trials carries the search on, and any other change starts another."""
        about = [evaluation_id, repr(self.space), self.metric, self.trials_at_once]
        return f"{settings_id(about)}.json"

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: value_of(self.cell.settings(), key) for key in self.space}

    def cell_with(self, settings: Mapping[str, Any]) -> Cell:
        values = self.arguments.values | dict(settings)
        return plan_runs(replace(self.arguments, values=values)).cells[0]


def plan_search(arguments: Arguments) -> Search:
    values = dict(arguments.values)
    s = {key: coerce(x, key, values.pop(key)) if key in values else x for key, x in OPTIONS.items()}
    for key in ("trials", "trials_at_once"):
        require_count(key, s[key])
    if s["trials"] > MOST_TRIALS:
        raise UserError(f"trials={s['trials']} is above the limit of {MOST_TRIALS}")
    if values.get("split", "val") != "val":
        raise UserError("tune scores on held-out training images, so it takes only split=val")
    values = {"review_images": REVIEW_IMAGES} | values | {"split": "val"}
    cell = plan_runs(replace(arguments, values=values)).cells[0]
    content = read_declared(Catalogue(arguments.config_dir), "method", cell.method.name)
    draws = cell.method.declares.samples and content.get("family") != "wide_resnet"
    scores_samples = draws and cell.extractor.target != NO_EXTRACTOR
    usual = "cw_fid" if scores_samples else "accuracy"
    # A user's own labels are taken to be all that they have.
    metric = str(s["metric"] or ("likelihood" if cell.annotation.name == "given" else usual))
    values |= {"evaluation.likelihood": True} if metric == "likelihood" else {}
    arguments = replace(arguments, values=values)
    name = str(s["name"] or f"{cell.method.name}_best")
    if not name.isidentifier() or name == cell.method.name:
        raise UserError(f"name={name} must be a new method's name, of letters, digits and _")
    space = _space(cell, content.get("_search_") or {}, values)
    options = s["trials"], s["trials_at_once"], name, s["dry_run"], scores_samples
    return Search(arguments, plan_runs(arguments), space, metric, *options)


def _space(cell: Cell, written: Mapping[str, Any], typed: Mapping[str, Any]) -> Space:
    """A setting that is typed is not searched."""
    where, space = f"`_search_` in method/{cell.method.name}.yaml", {}
    if not written:
        raise UserError(
            f"method/{cell.method.name}.yaml declares no search space. Add one, such as\n"
            "_search_: {lr: {factor: 4}}  (docs/research.md explains it)"
        )
    for name, entry in written.items():
        if (key := f"method.{name}") not in typed and entry is not None:
            space[key] = _entry(entry, value_of(cell.settings(), key), f"`{name}` of {where}")
    if not space:
        raise UserError(f"every setting of {where} is typed, so nothing is left to search")
    return space


def _entry(written: Any, default: Any, where: str) -> Range | list[Any]:
    if isinstance(written, list):
        if len(written) < 2 or any(isinstance(x, list | dict) for x in written):
            raise UserError(f"{where} must list at least two numbers or words")
        return written if default in written else [default, *written]
    span = record(Range, written, where)
    if isinstance(default, bool) or not isinstance(default, int | float):
        raise UserError(f"{where} is a range, so it must name a setting whose default is a number")
    # Ends that are written win over an inherited factor.
    if span.factor is not None and span.low is None is span.high:
        if coerce(0.0, f"`factor` in {where}", span.factor) <= 1 or default <= 0:
            raise UserError(f"{where} needs a `factor` above 1, and a positive default")
        ends = (default / span.factor, default * span.factor)
        low, high = (max(1, round(x)) for x in ends) if isinstance(default, int) else ends
        return Range(low, high, log=True)
    if isinstance(default, int) and any(isinstance(x, float) for x in (span.low, span.high)):
        raise UserError(f"{where} has fractions, so write its default as {default}.0")
    low, high = (coerce(default, f"each end of {where}", x) for x in (span.low, span.high))
    if low >= high or (coerce(True, f"`log` in {where}", span.log) and low <= 0):
        raise UserError(f"{where} needs `low` below `high`, and with `log` above 0")
    return Range(low, high, span.log)
