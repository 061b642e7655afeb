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
from benchmark.training.checkpoints import TrainingState, checkpoint_interval_seconds
from benchmark.training.logs import Events, TrainingLog, grid_is_due, sample_grid
from benchmark.training.runtime import Runtime, environment, step_with_fallbacks, with_micro_batch
from delta_core import Batches, DataParallel, Method, Stage, Step
from delta_core.data.datasets import Images
from delta_core.methods.encoders import FeaturesOf
from delta_core.training.stages import finish_stage, stage_batches

log = logging.getLogger(__name__)

# It gives a stage a finished run's weights if it can, and returns that run's name and last state.
Reuse: TypeAlias = Callable[[str | None, Method, Runtime], tuple[str, TrainingState] | None]


@dataclass(frozen=True)
class LoopOptions:
    title: str
    steps: int
    seed: int
    runtime: Runtime  # A resumed run keeps the one that it started with.
    checkpoint_seconds: float | None
    log_every_steps: int
    on_progress: OnProgress
    pause: StopRequest
    features_of: FeaturesOf
    inputs_of: Callable[[Method], Images] | None  # It is None where the inputs are pixels.
    reuse: Reuse
    tensorboard: bool
    changed_settings: Sequence[str]  # These tell runs apart in TensorBoard.


@dataclass(frozen=True)
class _Phase:
    """This is an earlier stage, or with no name the method's own training."""

    name: str | None
    stage: Stage
    batches: Batches
    optimisers: list[torch.optim.Optimizer]
    start: int  # The phases before it have this many steps.


class Loop:
    """Brings a method to its last step on its batches' device, from the newest checkpoint."""

    state: TrainingState

    def __init__(
        self, method: Method, batches: Batches, folder: Path, options: LoopOptions
    ) -> None:
        self.method, self.batches, self.folder, self.options = method, batches, folder, options
        self.phases, start = list[_Phase](), 0
        for name, stage in method.earlier_stages().items():
            images = options.inputs_of(stage.method) if options.inputs_of else batches.images
            its = stage_batches(stage, images, batches.labels, options.seed, batches.device)
            self.phases.append(_Phase(name, stage, its, stage.method.optimisers(), start))
            start += stage.steps
        own = Stage(method, options.steps)
        self.phases.append(_Phase(None, own, batches, method.optimisers(), start))
        self.optimisers = [optimiser for phase in self.phases for optimiser in phase.optimisers]

    def run(self) -> TrainingState:
        restored = checkpoints.restore_checkpoint(self.folder, self.method, self.optimisers)
        self.state = restored or TrainingState(0, 0.0, self.options.runtime, [])
        self.state.runtime.apply()
        if remaining := [x for x in self.phases if self.state.step < x.start + x.stage.steps]:
            self._start()
        for phase in remaining:
            if ranks.is_leader():
                self.folder.mkdir(parents=True, exist_ok=True)
                progress.log_path(self.folder).touch()  # It marks the cell as begun.
            if not self._reuse(phase):
                self._train(phase)
        return self.state

    def _start(self) -> None:
        """Settle the runtime, which a resumed run keeps, and note this environment."""
        state, asked, title = self.state, self.options.runtime, self.options.title
        runtime, environments = state.runtime, state.environments
        self.method.train()
        if state.step:
            if ranks.world_size() > 1 and asked.micro_batch and self.method.can_split:
                # One rank lowers it by itself when memory runs out. Several need the user to.
                runtime = replace(runtime, micro_batch=asked.micro_batch)
            asked = replace(asked, micro_batch=asked.micro_batch or runtime.micro_batch)
            kept = "" if runtime == asked else f", with its first start's {runtime}"
            log.info("Resuming %s from step %d%s", title, state.step, kept)
        else:
            runtime = with_micro_batch(asked, self.method, self.batches)
            if (size := runtime.micro_batch) and not asked.micro_batch:
                log.info(
                    "%s: each batch goes through in parts of %d, to fit in memory", title, size
                )
        shared = {"world_size": ranks.world_size()} if ranks.world_size() > 1 else {}
        if (here := environment(self.batches.device) | shared) not in environments:
            environments = [*environments, here]
        self.state = replace(state, runtime=runtime, environments=environments)

    def _reuse(self, phase: _Phase) -> bool:
        """Take a finished run's weights if there are any. Its time counts, as part of the cost."""
        state = self.state
        look = partial(self.options.reuse, phase.name, phase.stage.method, state.runtime)
        is_untouched = state.step == phase.start
        if not (is_untouched and phase.stage.rows is None and (found := ranks.from_leader(look))):
            return False
        name, theirs = found
        others = [one for one in theirs.environments if one not in state.environments]
        self.state = replace(
            state, environments=others + state.environments, reused=[*state.reused, name]
        )
        TrainingLog(progress.log_path(self.folder, phase.name), 0)
        ranks.copy_leaders_state(self.method)
        self._save(phase, phase.stage.steps, theirs.seconds)
        return True

    def _train(self, phase: _Phase) -> None:
        """A method does what it needs the whole set for, and then takes steps if it has any."""
        state, options = self.state, self.options
        spent = state.stage_seconds.get(phase.name, 0.0) if phase.name else state.seconds
        started_at = time.monotonic() - spent
        phase.stage.method.before_training(options.features_of, self.batches.labels, options.seed)
        phase.stage.method.fit_inputs(phase.batches.everything(), self.batches.labels, options.seed)
        if phase.optimisers:
            with self._events(phase) as events:
                self._take_steps(phase, started_at, events)
        else:
            self._save(phase, phase.stage.steps, time.monotonic() - started_at)

    def _events(self, phase: _Phase) -> closing[Events] | nullcontext[None]:
        """A helper counts its own steps, so TensorBoard must take it for a run of its own."""
        if not (self.options.tensorboard and ranks.is_leader()):
            return nullcontext()
        own = self.folder / f"events.{phase.name}" if phase.name else self.folder
        about = "\n".join([self.options.title, *self.options.changed_settings])
        return closing(Events(own, self.state.step - phase.start, about))

    def _take_steps(self, phase: _Phase, started_at: float, events: Events | None) -> None:
        name, options = phase.name, self.options
        method, total = phase.stage.method, phase.stage.steps
        # The micro-batch was fitted to the method itself, and not to its helpers.
        runtime = replace(self.state.runtime, micro_batch=None) if name else self.state.runtime
        method.train()
        if runtime.compile:
            method.compile_networks()
        shared = ranks.world_size() > 1 and method.can_split
        parallel = DataParallel(method, phase.optimisers) if shared else None
        first = self.state.step - phase.start
        training_log = TrainingLog(progress.log_path(self.folder, name), first)
        saved_at, saving_seconds = time.monotonic(), 0.0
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
            if events and not options.inputs_of and grid_is_due(method, batch, done, total):
                events.add_grid(done, sample_grid(method, batch, runtime))
            interval = checkpoint_interval_seconds(options.checkpoint_seconds, saving_seconds)
            pausing, now = ranks.anyone(options.pause.requested), time.monotonic()
            if now - saved_at >= interval or done == total or pausing:
                training_log.check_finite(done)
                kept = replace(self.state.runtime, compile=runtime.compile) if name else runtime
                self.state = replace(self.state, runtime=kept)
                self._save(phase, done, now - started_at)
                saved_at, saving_seconds = time.monotonic(), time.monotonic() - now
            if pausing:
                whose = f" of its {name}" if name else ""
                log.info("Saved %s at step %d%s", options.title, done, whose)
                ranks.barrier()  # The others wait until the leader has saved.
                options.pause.take()
            options.on_progress(progress.HELPER_PREFIX + name if name else "training", done, total)

    def _save(self, phase: _Phase, done: int, seconds: float) -> None:
        state = replace(self.state, step=phase.start + done)
        if phase.name:
            self.state = replace(state, stage_seconds=state.stage_seconds | {phase.name: seconds})
        else:
            self.state = replace(state, seconds=seconds)
        if done == phase.stage.steps:
            if phase.name:
                # A helper may see pixels where its owner sees an autoencoder's latents.
                is_alike = phase.batches.images.shape[2:] == self.batches.images.shape[2:]
                finish_stage(self.method, phase.name, self.batches if is_alike else phase.batches)
            for optimiser in phase.optimisers:  # No step follows, so it would only fill the disk.
                optimiser.state.clear()
            # Every rank has trained an unsplit phase in full, and GPUs may round differently.
            ranks.copy_leaders_state(self.method)
        if ranks.is_leader():
            checkpoints.save_checkpoint(self.folder, self.method, self.optimisers, self.state)
