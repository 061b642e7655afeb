"""A study: Optuna proposes a few trials, they run as ordinary cells, and it proposes the next.

A trial's settings are written down before it starts, and its score is in its cell's result. So a
study that is stopped carries on with the same trials, and Optuna needs no database.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from benchmark.config.plan import Plan
from benchmark.config.search import Range, Search
from benchmark.errors import DIVERGED, UserError
from benchmark.files import file_lock, write_json
from benchmark.launch.dispatch import check_plan, execute
from benchmark.reporting.columns import chosen_metrics
from benchmark.reporting.trials import Trial
from benchmark.runs.folder import RunFolder, read_result
from delta_core.seeding import derive_seed

log = logging.getLogger(__name__)

FORMAT = 1
MOST_REPEATS = 20  # of a proposal that has been tried
SIGNIFICANT_DIGITS = 3


def run_study(search: Search) -> list[Trial]:
    trials: list[Trial] = []
    if not search.file.exists():
        _check_space(search)
    with file_lock(search.file.with_suffix(".lock"), "this study"):
        while len(trials) < search.trials:
            settings = _with_next_round(search, read_settings(search), trials)
            write_json(search.file, {"format": FORMAT, "trials": settings})
            end = min(search.trials, len(trials) + search.trials_at_once)
            pending = [_trial(search, one) for one in settings[len(trials) : end]]
            if unfinished := [one for one in pending if not one.is_over]:
                log.info("Trials %d to %d of %d.", len(trials) + 1, end, search.trials)
                plan = plan_of(search, unfinished)
                execute(replace(plan, confirm=plan.confirm and not trials))
            trials += [_trial(search, one.settings) for one in pending]
            if not all(one.is_over for one in trials):
                raise UserError("some trials have not finished. The same command carries on.")
    return trials


def _check_space(search: Search) -> None:
    """A value that the method refuses must not wait for the trial that proposes it."""
    cells = [search.cell]
    for key, entry in search.space.items():
        ends = entry if isinstance(entry, list) else (entry.low, entry.high)
        cells += [search.cell_with({key: end}) for end in ends]
    check_plan(search.first, cells, at_once=1)


def planned(search: Search) -> Plan:
    """The trials that are known so far, for a dry run."""
    settings = _with_next_round(search, read_settings(search), [])[: search.trials]
    return plan_of(search, [_trial(search, one) for one in settings])


def plan_of(search: Search, trials: Sequence[Trial]) -> Plan:
    cells = list({trial.cell.evaluation_id: trial.cell for trial in trials}.values())
    return replace(search.first, cells=cells, wait=True, shows_results=False, spare_extractor=None)


def read_settings(search: Search) -> list[dict[str, Any]]:
    if not search.file.exists():
        return []
    try:
        stored = json.loads(search.file.read_bytes())
        if stored["format"] > FORMAT:
            raise UserError(f"{search.file} was written by a newer delta-bench. Upgrade.")
        return [dict(one) for one in stored["trials"]]
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{search.file} is damaged. Delete it; finished cells stay.") from error


def _trial(search: Search, settings: dict[str, Any]) -> Trial:
    folder = RunFolder(search.first.site.results_dir, search.cell_with(settings))
    if (path := folder.result()) is None:
        return Trial(settings, folder.cell, diverged=DIVERGED in (folder.failure() or ""))
    metrics = read_result(path)["metrics"]
    if search.metric not in metrics:
        others = "".join(f"metric={name} or " for name in metrics if name != "agreement")
        raise UserError(f"these cells have no {search.metric}. Write {others}metric=likelihood.")
    return Trial(settings, folder.cell, metrics[search.metric])


def _with_next_round(
    search: Search, known: list[dict[str, Any]], over: Sequence[Trial]
) -> list[dict[str, Any]]:
    """The first trial has the defaults. A round depends on the seed and on the rounds before it."""
    settings = known or [search.defaults]
    space = {key: _distribution(entry) for key, entry in search.space.items()}
    while len(settings) < min(search.trials, len(over) + search.trials_at_once):
        study = _study(search, space, over, number=len(settings))
        proposals = (_rounded(search, study.ask(space).params) for _ in range(MOST_REPEATS))
        settings = [*settings, next((x for x in proposals if x not in settings), settings[0])]
    return settings


def _study(
    search: Search, space: dict[str, BaseDistribution], over: Sequence[Trial], number: int
) -> optuna.Study:
    """It has been told the trials that are `over`, of which one that diverged is the worst."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = derive_seed(search.cell.seed, "trial", number) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
    study = optuna.create_study(sampler=sampler, direction="minimize")
    (metric,) = chosen_metrics([search.metric])
    for trial in [one for one in over if _is_inside(search, one.settings)]:
        told = {"params": trial.settings, "distributions": space, "value": trial.loss(metric)}
        study.add_trial(optuna.trial.create_trial(**told))  # type: ignore[arg-type]
    return study


def _distribution(entry: Range | list[Any]) -> BaseDistribution:
    if isinstance(entry, list):
        return CategoricalDistribution(entry)
    kind = IntDistribution if isinstance(entry.low, int) else FloatDistribution
    return kind(entry.low, entry.high, log=entry.log)


def _is_inside(search: Search, settings: dict[str, Any]) -> bool:
    """The defaults may lie outside the space."""
    ranges = {key: x for key, x in search.space.items() if isinstance(x, Range)}
    return all(x.low <= settings[key] <= x.high for key, x in ranges.items())


def _rounded(search: Search, proposed: dict[str, Any]) -> dict[str, Any]:
    """Short enough to type, and still inside the space."""
    settings = dict(proposed)
    for key, entry in search.space.items():
        if isinstance(entry, Range) and isinstance(entry.low, float):
            short = float(f"{proposed[key]:.{SIGNIFICANT_DIGITS}g}")
            settings[key] = min(max(short, entry.low), entry.high)
    return settings
