"""Fitting a budget of hours to this machine, by running each method briefly."""

import logging
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmark.config.cell import Cell
from benchmark.config.plan import Plan
from benchmark.errors import UserError
from benchmark.launch.budget import LEAST_STEPS, Fit, Sizes, Time
from benchmark.launch.dispatch import check_plan
from benchmark.launch.pool import run_pool, slots
from benchmark.runs.estimates import Estimator

log = logging.getLogger(__name__)

TRAINING_SHARE = 0.05  # The pilot trains for this share of a cell's time.
MOST_STEPS = 500


def timed_sizes(fit: Fit) -> Sizes:
    """The hours are on the clock, and include the pilot. Counted operations choose the networks."""
    from benchmark.launch.preflight import cpu_tflops  # These two load torch.
    from benchmark.training.runtime import devices

    started_at, site = time.monotonic(), fit.plan.site
    free = slots(site, devices(site.device))[: len(fit.plan.cells)]
    if free[0].startswith("cpu"):
        tflops = cpu_tflops(site.threads)
        site = replace(site, bfloat16_tflops=tflops, float32_tflops=tflops)
    guesses = Estimator(site)
    networks = fit.networks(guesses, site.world_size * fit.seconds, len(free))
    guessed = fit.times(guesses, networks)
    each = fit.each(guessed, site.world_size * fit.seconds, len(free))
    fit.require_time(guessed, each, least_steps=1)
    brief = {}
    for key, cell in fit.firsts.items():
        one = guessed.get(key, Time(0, 0))
        guess = one.steps(one.fixed_seconds + TRAINING_SHARE * each)
        steps = min(max(LEAST_STEPS, guess), MOST_STEPS, cell.training.steps)
        brief[key] = networks[key] | {"steps": steps}
    with tempfile.TemporaryDirectory(prefix="delta-bench-") as folder:
        trial = replace(fit.plan, site=replace(site, results_dir=Path(folder)))
        estimator, overhead_seconds = _run(trial, list(fit.cells(brief).values()), free)
        times = fit.times(estimator, networks, overhead_seconds)
        left = site.world_size * (fit.seconds - (time.monotonic() - started_at))
        return fit.sizes(estimator, networks, times, left, len(free), overhead_seconds)


def _run(plan: Plan, cells: Sequence[Cell], free: Sequence[str]) -> tuple[Estimator, float]:
    """Return the cells' speeds, and the seconds that one takes to start and to end."""
    log.info("Timing each method briefly, to fit the budget.")
    site, (_, cells) = plan.site, check_plan(plan, cells, len(free))
    # What is done once for a dataset, such as encoding it, must not count as a cell's time.
    firsts = list({cell.dataset.name: cell for cell in cells}.values())
    spent: list[tuple[Cell, float]] = []
    failed = run_pool(firsts, replace(site, results_dir=site.results_dir / "first"), free)
    if failed := failed or run_pool(cells, site, free, lambda *x: spent.append(x)):
        raise UserError(f"{failed[0].folder.cell.title} failed: {failed[0].reason}")
    estimator = Estimator(site)
    overheads = [
        site.world_size * seconds - (estimator(cell).seconds(cell.training.steps) or 0)
        for cell, seconds in spent
    ]
    return estimator, max(0.0, median(overheads))
