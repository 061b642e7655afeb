"""The one training loop. It gets images and weak labels; true labels never come near it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import torch

from benchmark.planning.settings import Site
from benchmark.runs.folder import RunFolder
from benchmark.runs.pause import NO_PAUSE, Pause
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
from benchmark.training.runtime import Runtime
from delta_core import Batches, Method, Step

log = logging.getLogger(__name__)

OnProgress: TypeAlias = Callable[[str, int, int], None]  # stage, done, total


def train(
    method: Method,
    batches: Batches,
    folder: RunFolder,
    site: Site,
    on_progress: OnProgress,
    pause: Pause = NO_PAUSE,
) -> Bookmark:
    """Bring `method` to the cell's last step, from the folder's newest checkpoint if it has one."""
    cell, total = folder.cell, folder.cell.training.steps
    optimisers = method.optimisers()
    mark = _start(method, optimisers, batches, folder, site)
    if mark.step == total:
        return mark
    if mark.runtime.compile:
        method.compile_networks()
    training_log = TrainingLog(folder.log, mark.step)
    saved_at, saving_seconds = time.monotonic(), 0.0
    started_at = saved_at - mark.seconds
    for index in range(mark.step, total):
        step, batch, done = Step(index, total, cell.seed), batches.at(index), index + 1
        losses, runtime = step_somehow(method, optimisers, batch, step, mark.runtime)
        if runtime is not mark.runtime:
            mark = replace(mark, runtime=runtime)
        training_log.add(losses, len(batch.images))
        if done % site.log_every_steps == 0 or done == total:
            training_log.write(done, method.learning_rates(step)[0])
        interval, pausing = checkpoint_interval_seconds(site, saving_seconds), pause.requested
        if (now := time.monotonic()) - saved_at >= interval or done == total or pausing:
            training_log.check_finite(done)
            mark = replace(mark, step=done, seconds=now - started_at)
            # No step follows the last, so its optimisers' state would only fill the disk.
            save_checkpoint(folder.path, method, optimisers if done < total else [], mark)
            saved_at, saving_seconds = time.monotonic(), time.monotonic() - now
        if pausing:
            log.info("Saved %s at step %d", cell.title, done)
            pause.take()
        on_progress("training", done, total)
    return mark


def _start(
    method: Method,
    optimisers: Sequence[torch.optim.Optimizer],
    batches: Batches,
    folder: RunFolder,
    site: Site,
) -> Bookmark:
    """Restore the cell, or fix the runtime that it will keep."""
    device, title = batches.images.device, folder.cell.title
    asked = Runtime.choose(site, device)
    mark = restore_checkpoint(folder.path, method, optimisers) or Bookmark(0, 0.0, asked, [])
    mark.runtime.apply()
    if mark.step == folder.cell.training.steps:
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
