"""The one training loop. It gets images and weak labels; true labels never come near it."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import torch

from benchmark.runs import progress
from benchmark.runs.progress import OnProgress, StopRequest
from benchmark.support import ranks
from benchmark.training import checkpoints
from benchmark.training.checkpoints import TrainingState
from benchmark.training.logs import Events, TrainingLog, grid_is_due, sample_grid
from benchmark.training.runtime import Runtime, environment, step_with_fallbacks, with_micro_batch
from delta_core import Batches, DataParallel, Method, Stage, Step
from delta_core.methods.encoders import FeatureMethod, FeaturesOf, encode
from delta_core.training.stages import finish_stage, stage_batches

log = logging.getLogger(__name__)

# Gives a stage the weights of a finished run, if it can. Returns that run's name and last state.
Reuse: TypeAlias = Callable[[str | None, Method, Runtime], tuple[str, TrainingState] | None]


@dataclass(frozen=True)
class LoopOptions:
    title: str  # for messages
    steps: int
    seed: int
    runtime: Runtime  # for a first start; a resumed run keeps the one that it had
    checkpoint_seconds: float | None
    log_every_steps: int
    on_progress: OnProgress = lambda *_: None
    pause: StopRequest = progress.NEVER_STOP
    features_of: FeaturesOf | None = None  # None computes them with no cache
    inputs_of: Callable[[Method], torch.Tensor] | None = None  # a helper's; None is its owner's
    reuse: Reuse = lambda *_: None
    tensorboard: bool = True
    sample_grids: bool = True  # among its events
    changed_settings: Sequence[str] = ()  # which tell runs apart in TensorBoard


@dataclass(frozen=True)
class _Phase:
    """An earlier stage, or with no name the method's own steps."""

    name: str | None
    stage: Stage
    batches: Batches
    optimisers: list[torch.optim.Optimizer]
    start: int  # the steps of the phases before it

    @property
    def end(self) -> int:
        return self.start + self.stage.steps

    def advanced(self, state: TrainingState, done: int, seconds: float) -> TrainingState:
        state = replace(state, step=self.start + done)
        if self.name is None:
            return replace(state, seconds=seconds)
        return replace(state, stage_seconds=state.stage_seconds | {self.name: seconds})


def run_training(
    method: Method, batches: Batches, folder: Path, options: LoopOptions
) -> TrainingState:
    """Bring `method` to its last step on its batches' device, from `folder`'s newest checkpoint."""
    phases = _phases(method, batches, options)
    optimisers = [optimiser for phase in phases for optimiser in phase.optimisers]
    state = _start(method, optimisers, batches, folder, options, phases[-1].end)

    def save(phase: _Phase, state: TrainingState) -> None:
        if state.step == phase.end:
            if phase.name is not None:
                finish_stage(method, phase.name, batches)
            for optimiser in phase.optimisers:  # no step follows, so it would only fill the disk
                optimiser.state.clear()
            # Every rank has trained an unsplit phase in full, and GPUs may round differently.
            ranks.copy_leaders_state(method)
        if ranks.is_leader():
            checkpoints.save_checkpoint(folder, method, optimisers, state)

    for phase in [phase for phase in phases if state.step < phase.end]:
        if ranks.is_leader():
            folder.mkdir(parents=True, exist_ok=True)
            progress.log_path(folder).touch()  # it marks the cell as begun
        if state.step == phase.start and (reused := _reused(phase, state, options.reuse)):
            TrainingLog(progress.log_path(folder, phase.name), 0)
            ranks.copy_leaders_state(method)
            save(phase, state := reused)
            continue
        if isinstance(phase.stage.method, FeatureMethod):
            started_at = time.monotonic()
            features_of = options.features_of or partial(encode, images=batches.images)
            phase.stage.method.fit(features_of, batches.labels, options.seed)
            if not phase.optimisers:
                state = phase.advanced(state, phase.stage.steps, time.monotonic() - started_at)
                save(phase, state)
                continue
        with _events(phase, state, folder, options) as events:
            state = _take_steps(phase, state, folder, options, partial(save, phase), events)
    return state


def _events(
    phase: _Phase, state: TrainingState, folder: Path, options: LoopOptions
) -> closing[Events] | nullcontext[None]:
    """A helper counts its own steps, so TensorBoard must take it for a run of its own."""
    if not (options.tensorboard and ranks.is_leader()):
        return nullcontext()
    own = folder / f"events.{phase.name}" if phase.name else folder
    about = "\n".join([options.title, *options.changed_settings])
    return closing(Events(own, state.step - phase.start, about))


def _phases(method: Method, batches: Batches, options: LoopOptions) -> list[_Phase]:
    phases, start = [], 0
    for name, stage in method.earlier_stages().items():
        images = options.inputs_of(stage.method) if options.inputs_of else batches.images
        its = stage_batches(stage, images, batches.labels, options.seed)
        phases.append(_Phase(name, stage, its, stage.method.optimisers(), start))
        start += stage.steps
    own = Stage(method, options.steps)
    return [*phases, _Phase(None, own, batches, method.optimisers(), start)]


def _start(
    method: Method,
    optimisers: Sequence[torch.optim.Optimizer],
    batches: Batches,
    folder: Path,
    options: LoopOptions,
    last_step: int,
) -> TrainingState:
    """Restore the run, or fix the runtime that it will keep."""
    asked, title = options.runtime, options.title
    restored = checkpoints.restore_checkpoint(folder, method, optimisers)
    state = restored or TrainingState(0, 0.0, asked, [])
    state.runtime.apply()
    if state.step == last_step:
        return state
    method.train()
    if state.step:
        if ranks.world_size() > 1 and asked.micro_batch and method.can_split:
            # One rank lowers it by itself when memory runs out. Several need the user to.
            state = replace(state, runtime=replace(state.runtime, micro_batch=asked.micro_batch))
        asked = replace(asked, micro_batch=asked.micro_batch or state.runtime.micro_batch)
        kept = "" if state.runtime == asked else f", with its first start's {state.runtime}"
        log.info("Resuming %s from step %d%s", title, state.step, kept)
    else:
        state = replace(state, runtime=with_micro_batch(asked, method, batches))
        if (size := state.runtime.micro_batch) and not asked.micro_batch:
            log.info("%s: each batch goes through in parts of %d, to fit in memory", title, size)
    shared = {"world_size": ranks.world_size()} if ranks.world_size() > 1 else {}
    if (here := environment(batches.images.device) | shared) not in state.environments:
        state = replace(state, environments=[*state.environments, here])
    return state


def _take_steps(
    phase: _Phase,
    state: TrainingState,
    folder: Path,
    options: LoopOptions,
    save: Callable[[TrainingState], None],
    events: Events | None,
) -> TrainingState:
    method, total, first = phase.stage.method, phase.stage.steps, state.step - phase.start
    if (name := phase.name) is None:
        doing, runtime, spent = "training", state.runtime, state.seconds
    else:  # the micro-batch was fitted to the method itself
        doing, runtime = progress.HELPER_PREFIX + name, replace(state.runtime, micro_batch=None)
        spent = state.stage_seconds.get(name, 0.0)
    method.train()
    if runtime.compile:
        method.compile_networks()
    shared = ranks.world_size() > 1 and method.can_split
    parallel = DataParallel(method, phase.optimisers) if shared else None
    training_log = TrainingLog(progress.log_path(folder, name), first)
    saved_at, saving_seconds = time.monotonic(), 0.0
    started_at = saved_at - spent
    for index in range(first, total):
        step, batch, done = Step(index, total, options.seed), phase.batches.at(index), index + 1
        losses, runtime = step_with_fallbacks(
            method, phase.optimisers, batch, step, runtime, parallel
        )
        training_log.add(losses, len(batch.images))
        if done % options.log_every_steps == 0 or done == total:
            figures = training_log.write(done, method.learning_rates(step)[0])
            if events:
                events.add_figures(done, figures)
        if events and options.sample_grids and grid_is_due(method, done, total, len(batch.images)):
            classes = batch.labels.num_classes
            events.add_grid(done, sample_grid(method, batch.images, classes, runtime.compile))
        interval = checkpoints.checkpoint_interval_seconds(options, saving_seconds)
        pausing, now = ranks.anyone(options.pause.requested), time.monotonic()
        if now - saved_at >= interval or done == total or pausing:
            training_log.check_finite(done)
            kept = replace(state.runtime, compile=runtime.compile) if name else runtime
            save(state := phase.advanced(replace(state, runtime=kept), done, now - started_at))
            saved_at, saving_seconds = time.monotonic(), time.monotonic() - now
        if pausing:
            whose = f" of its {name}" if name else ""
            log.info("Saved %s at step %d%s", options.title, done, whose)
            ranks.barrier()  # the leader has saved
            options.pause.take()
        options.on_progress(doing, done, total)
    return state


def _reused(phase: _Phase, state: TrainingState, reuse: Reuse) -> TrainingState | None:
    """The other run's time counts as this one's, since it is part of what the method costs."""
    on_all_images = phase.stage.rows is None
    look = partial(reuse, phase.name, phase.stage.method, state.runtime)
    if not (on_all_images and (found := ranks.from_leader(look))):
        return None
    name, theirs = found
    others = [one for one in theirs.environments if one not in state.environments]
    state = replace(state, environments=others + state.environments, reused=[*state.reused, name])
    return phase.advanced(state, phase.stage.steps, theirs.seconds)
