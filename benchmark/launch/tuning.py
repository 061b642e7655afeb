"""A search: Optuna proposes a few trials, they run as ordinary cells, and it proposes the next.

A trial's settings are written down before it starts, and its score is in its cell's result. So a
search that is stopped carries on with the same trials, and Optuna needs no database.
"""

import json
import logging
import random
import statistics
import warnings
from collections.abc import Iterator, Sequence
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
from benchmark.launch.dispatch import check_plan, execute
from benchmark.reporting.columns import chosen_metrics
from benchmark.reporting.trials import Trial
from benchmark.runs.folder import RunFolder
from benchmark.runs.migrations import search_file
from benchmark.runs.records import read_result
from benchmark.support.files import file_lock, write_json
from delta_core.support.seeding import derive_seed

log = logging.getLogger(__name__)

FORMAT = 1
RANDOM_TRIALS = 4  # So many are over before any trial is chosen by the scores.
MANY_TRIALS = 100  # From here on, a Gaussian process is too slow.
MOST_REPEATS = 20  # A proposal that has been tried is drawn again at most so often.
SIGNIFICANT_DIGITS = 3


def run_search(search: Search) -> list[Trial]:
    trials: list[Trial] = []
    if not search.file.exists():
        _check_space(search)
    with file_lock(search.file.with_suffix(".lock"), "this search"):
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
    """Plan the trials that are known so far, for a dry run."""
    settings = _with_next_round(search, read_settings(search), [])[: search.trials]
    return plan_of(search, [_trial(search, one) for one in settings])


def plan_of(search: Search, trials: Sequence[Trial]) -> Plan:
    cells = list({trial.cell.evaluation_id: trial.cell for trial in trials}.values())
    return replace(search.first, cells=cells, wait=True, shows_results=False, spare_extractor=None)


def read_settings(search: Search) -> list[dict[str, Any]]:
    if not (file := search_file(search)).exists():
        return []
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > FORMAT:
            raise UserError(f"{file} was written by a newer delta-bench. Upgrade.")
        return [dict(one) for one in stored["trials"]]
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{file} is damaged. Delete it; finished cells stay.") from error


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
    while len(settings) < min(search.trials, len(over) + search.trials_at_once):
        proposals = (_rounded(search, x) for x in _proposals(search, over, settings[len(over) :]))
        settings = [*settings, next((x for x in proposals if x not in settings), settings[0])]
    return settings


def _proposals(
    search: Search, over: Sequence[Trial], pending: Sequence[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Yield Optuna's choice, and then random ones, in case that has been tried.

    Its default sampler, TPE, does no better than chance in a dozen trials. A Gaussian process does.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {key: _distribution(entry) for key, entry in search.space.items()}
    number = len(over) + len(pending)
    seed = derive_seed(search.cell.seed, "trial", number) % 2**32
    if number < RANDOM_TRIALS:
        yield _spread_out(search)[number - 1]
    if len(over) >= RANDOM_TRIALS and (losses := _losses(search, over, pending)):
        kind = (
            optuna.samplers.GPSampler if len(losses) < MANY_TRIALS else optuna.samplers.TPESampler
        )
        with warnings.catch_warnings(action="ignore"):  # It warns that it is experimental.
            study = optuna.create_study(sampler=kind(n_startup_trials=2, seed=seed))
            for settings, loss in losses:
                trial = optuna.trial.create_trial(params=settings, distributions=space, value=loss)
                study.add_trial(trial)
            chosen = study.ask(space).params
        yield chosen
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    yield from (study.ask(space).params for _ in range(MOST_REPEATS))


def _spread_out(search: Search) -> list[dict[str, Any]]:
    """Draw the random trials as a Latin hypercube, with a low, a middle and a high value of each.

    Independent draws would often leave one side of a default untried.
    """
    rng, count = random.Random(derive_seed(search.cell.seed, "first trials")), RANDOM_TRIALS - 1
    columns = [
        [_at(entry, (part + rng.random()) / count) for part in rng.sample(range(count), count)]
        for entry in search.space.values()
    ]
    return [dict(zip(search.space, row, strict=True)) for row in zip(*columns, strict=True)]


def _at(entry: Range | list[Any], share: float) -> Any:
    """Return the value that lies `share` of the way through `entry`."""
    if isinstance(entry, list):
        return entry[int(share * len(entry))]
    low, high = entry.low, entry.high
    value = low * (high / low) ** share if entry.log else low + share * (high - low)
    return round(value) if isinstance(low, int) else value


def _losses(
    search: Search, over: Sequence[Trial], pending: Sequence[dict[str, Any]]
) -> list[tuple[dict[str, Any], float]]:
    """A diverged trial counts as the worst, and a pending one as middling, to spread a round."""
    (metric,) = chosen_metrics([search.metric])
    if not (known := [trial.loss(metric) for trial in over if not trial.diverged]):
        return []
    losses = [(trial.settings, min(trial.loss(metric), max(known))) for trial in over]
    losses += [(settings, statistics.median(known)) for settings in pending]
    return [(settings, loss) for settings, loss in losses if _is_inside(search, settings)]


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
    """Round the values so that they are short enough to type, and still inside the space."""
    settings = dict(proposed)
    for key, entry in search.space.items():
        if isinstance(entry, Range) and isinstance(entry.low, float):
            short = float(f"{proposed[key]:.{SIGNIFICANT_DIGITS}g}")
            settings[key] = min(max(short, entry.low), entry.high)
    return settings
