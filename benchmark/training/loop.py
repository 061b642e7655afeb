"""The one training loop. It gets images and weak labels; true labels never come near it."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from benchmark.planning.settings import Site
from benchmark.runs.folder import RunFolder
from benchmark.training.checkpoints import Bookmark, restore_checkpoint, save_checkpoint
from benchmark.training.log import TrainingLog
from benchmark.training.provenance import environment
from benchmark.training.runtime import Runtime
from delta_core import Batches, Method, Step, train_step

log = logging.getLogger(__name__)

OnProgress: TypeAlias = Callable[[str, int, int], None]  # stage, done, total


def train(
    method: Method, batches: Batches, folder: RunFolder, site: Site, on_progress: OnProgress
) -> Bookmark:
    """Bring `method` to the cell's last step, from the folder's newest checkpoint if it has one."""
    cell, device = folder.cell, batches.images.device
    total = cell.training.steps
    optimisers = method.optimisers()
    asked = Runtime.choose(site, device)
    mark = restore_checkpoint(folder.path, method, optimisers) or Bookmark(0, 0.0, asked, [])
    mark.runtime.apply()
    if mark.step == total:
        return mark
    if mark.step:
        kept = "" if mark.runtime == asked else f", with its first start's {mark.runtime}"
        log.info("Resuming %s from step %d%s", cell.title, mark.step, kept)
    if (here := environment(device)) not in mark.environments:
        mark = replace(mark, environments=[*mark.environments, here])

    training_log = TrainingLog(folder.log, mark.step)
    method.train()
    saved_at = time.monotonic()
    started_at = saved_at - mark.seconds
    for index in range(mark.step, total):
        step, batch, done = Step(index, total, cell.seed), batches.at(index), index + 1
        losses = train_step(method, optimisers, batch, step, mark.runtime.autocast)
        training_log.add(losses, len(batch.images))
        if done % site.log_every_steps == 0 or done == total:
            training_log.write(done, method.learning_rates(step)[0])
        if time.monotonic() - saved_at >= site.checkpoint_seconds or done == total:
            mark = replace(mark, step=done, seconds=time.monotonic() - started_at)
            save_checkpoint(folder.path, method, optimisers, mark)
            saved_at = time.monotonic()
        on_progress("training", done, total)
    return mark
