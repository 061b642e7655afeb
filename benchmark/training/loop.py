"""The one training loop. It gets images and weak labels; true labels never come near it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import torch

from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.planning.stages import reusable_cell
from benchmark.runs.folder import RunFolder
from benchmark.runs.pause import NO_PAUSE, Pause
from benchmark.runs.progress import HELPER_PREFIX
from benchmark.training.checkpoints import (
    Bookmark,
    checkpoint_interval_seconds,
    restore_checkpoint,
    save_checkpoint,
)
from benchmark.training.fallbacks import step_somehow
from benchmark.training.log import TrainingLog
from benchmark.training.micro_batch import activation_budget_bytes, fitting_micro_batch
from benchmark.training.provenance import environment
from benchmark.training.reuse import take_over
from benchmark.training.runtime import Runtime
from delta_core import Batches, Method, Stage, Step
from delta_core.encoders import FeatureMethod, FeaturesOf, encode
from delta_core.stages import finish_stage, stage_batches

log = logging.getLogger(__name__)

OnProgress: TypeAlias = Callable[[str, int, int], None]  # stage, done, total


@dataclass(frozen=True)
class _Leg:
    """An earlier stage, or with no name the method's own steps."""

    name: str | None
    stage: Stage
    batches: Batches
    optimisers: list[torch.optim.Optimizer]
    start: int  # the steps of the legs before it

    @property
    def end(self) -> int:
        return self.start + self.stage.steps


def train(
    method: Method,
    batches: Batches,
    folder: RunFolder,
    site: Site,
    on_progress: OnProgress,
    pause: Pause = NO_PAUSE,
    features_of: FeaturesOf | None = None,
) -> Bookmark:
    """Bring `method` to the cell's last step, from the folder's newest checkpoint if it has one."""
    legs = _legs(method, batches, folder.cell)
    optimisers = [optimiser for leg in legs for optimiser in leg.optimisers]
    mark = _start(method, optimisers, batches, folder, site, legs[-1].end)

    def save(leg: _Leg, mark: Bookmark) -> None:
        if mark.step == leg.end:
            if leg.name is not None:
                finish_stage(method, leg.name, batches)
            for optimiser in leg.optimisers:  # no step follows, so it would only fill the disk
                optimiser.state.clear()
        save_checkpoint(folder.path, method, optimisers, mark)

    for leg in [leg for leg in legs if mark.step < leg.end]:
        folder.log.parent.mkdir(parents=True, exist_ok=True)
        folder.log.touch()  # it marks the cell as begun
        if mark.step == leg.start and (reused := _reused(leg, mark, folder.cell, site)):
            TrainingLog(folder.stage_log(leg.name), 0)
            save(leg, mark := reused)
            continue
        if isinstance(leg.stage.method, FeatureMethod):
            started_at, of = time.monotonic(), features_of or partial(encode, images=batches.images)
            leg.stage.method.fit(of, batches.labels, folder.cell.seed)
            if not leg.optimisers:
                save(leg, mark := _moved(mark, leg, leg.stage.steps, time.monotonic() - started_at))
                continue
        mark = _steps(leg, mark, folder, site, save, on_progress, pause)
    return mark


def _legs(method: Method, batches: Batches, cell: Cell) -> list[_Leg]:
    legs, start = [], 0
    for name, stage in method.earlier_stages().items():
        its = stage_batches(stage, batches.images, batches.labels, cell.seed)
        legs.append(_Leg(name, stage, its, stage.method.optimisers(), start))
        start += stage.steps
    own = Stage(method, cell.training.steps)
    return [*legs, _Leg(None, own, batches, method.optimisers(), start)]


def _steps(
    leg: _Leg,
    mark: Bookmark,
    folder: RunFolder,
    site: Site,
    save: Callable[[_Leg, Bookmark], None],
    on_progress: OnProgress,
    pause: Pause,
) -> Bookmark:
    method, total, first = leg.stage.method, leg.stage.steps, mark.step - leg.start
    doing = "training" if leg.name is None else HELPER_PREFIX + leg.name
    # The micro-batch was fitted to the method itself.
    runtime = mark.runtime if leg.name is None else replace(mark.runtime, micro_batch=None)
    method.train()
    if runtime.compile:
        method.compile_networks()
    training_log = TrainingLog(folder.stage_log(leg.name), first)
    saved_at, saving_seconds = time.monotonic(), 0.0
    spent = mark.seconds if leg.name is None else mark.stage_seconds.get(leg.name, 0.0)
    started_at = saved_at - spent
    for index in range(first, total):
        step, batch, done = Step(index, total, folder.cell.seed), leg.batches.at(index), index + 1
        losses, runtime = step_somehow(method, leg.optimisers, batch, step, runtime)
        training_log.add(losses, len(batch.images))
        if done % site.log_every_steps == 0 or done == total:
            training_log.write(done, method.learning_rates(step)[0])
        interval, pausing = checkpoint_interval_seconds(site, saving_seconds), pause.requested
        if (now := time.monotonic()) - saved_at >= interval or done == total or pausing:
            training_log.check_finite(done)
            kept = runtime if leg.name is None else replace(mark.runtime, compile=runtime.compile)
            save(leg, mark := _moved(replace(mark, runtime=kept), leg, done, now - started_at))
            saved_at, saving_seconds = time.monotonic(), time.monotonic() - now
        if pausing:
            log.info("Saved %s at step %d%s", folder.cell.title, done, _of(leg))
            pause.take()
        on_progress(doing, done, total)
    return mark


def _reused(leg: _Leg, mark: Bookmark, cell: Cell, site: Site) -> Bookmark | None:
    """The twin's time counts as this cell's, since it is part of what the method costs."""
    twin = reusable_cell(cell, leg.name) if leg.stage.rows is None else None
    theirs = take_over(leg.stage.method, twin, site.results_dir, mark.runtime) if twin else None
    if twin is None or theirs is None:
        return None
    others = [one for one in theirs.environments if one not in mark.environments]
    environments, reused = [*others, *mark.environments], [*mark.reused, twin.folder_name]
    mark = replace(mark, environments=environments, reused=reused)
    return _moved(mark, leg, leg.stage.steps, theirs.seconds)


def _moved(mark: Bookmark, leg: _Leg, done: int, seconds: float) -> Bookmark:
    mark = replace(mark, step=leg.start + done)
    if leg.name is None:
        return replace(mark, seconds=seconds)
    return replace(mark, stage_seconds=mark.stage_seconds | {leg.name: seconds})


def _of(leg: _Leg) -> str:
    return "" if leg.name is None else f" of its {leg.name}"


def _start(
    method: Method,
    optimisers: Sequence[torch.optim.Optimizer],
    batches: Batches,
    folder: RunFolder,
    site: Site,
    last_step: int,
) -> Bookmark:
    """Restore the cell, or fix the runtime that it will keep."""
    device, title = batches.images.device, folder.cell.title
    asked = Runtime.choose(site, device)
    mark = restore_checkpoint(folder.path, method, optimisers) or Bookmark(0, 0.0, asked, [])
    mark.runtime.apply()
    if mark.step == last_step:
        return mark
    method.train()
    if mark.step:
        asked = replace(asked, micro_batch=asked.micro_batch or mark.runtime.micro_batch)
        kept = "" if mark.runtime == asked else f", with its first start's {mark.runtime}"
        log.info("Resuming %s from step %d%s", title, mark.step, kept)
    elif not method.can_split:
        mark = replace(mark, runtime=replace(asked, micro_batch=None))
    elif asked.micro_batch is None:
        budget = activation_budget_bytes(device)
        if size := fitting_micro_batch(method, batches.at(0), asked.autocast, budget):
            log.info("%s: each batch goes through in parts of %d, to fit in memory", title, size)
            mark = replace(mark, runtime=replace(asked, micro_batch=size))
    if (here := environment(device)) not in mark.environments:
        mark = replace(mark, environments=[*mark.environments, here])
    return mark
