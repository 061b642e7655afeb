"""Running one cell: load, label, build, train, evaluate, write."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmark.cleaning.review import LabelReview
from benchmark.config.cell import Cell, reusable_cell
from benchmark.config.hub import TRAINED_ON
from benchmark.config.site import Site
from benchmark.config.swept import setting_text
from benchmark.datasets.loading import build_data
from benchmark.datasets.spaces import share_a_space
from benchmark.errors import DIVERGED, UserError, reason
from benchmark.evaluation.inference import Shards
from benchmark.evaluation.label_scores import right_labels_percent
from benchmark.evaluation.scores import Scores
from benchmark.launch.preflight import Prepared, announce_cpu_time, check_disk, disk_need, prepare
from benchmark.models.label_review import review_run
from benchmark.models.saved_model import save_model
from benchmark.runs.folder import RunFolder
from benchmark.runs.lease import leased
from benchmark.runs.progress import NEVER_STOP, OnProgress, StopRequest, noting_progress
from benchmark.runs.records import record_of
from benchmark.runs.slurm_jobs import own_job_id
from benchmark.support import ranks
from benchmark.support.files import write_atomically
from benchmark.support.tensor_files import DamagedFileError, tensors_sha256
from benchmark.training import checkpoints
from benchmark.training.build import build_batches
from benchmark.training.checkpoints import Checkpoint, TrainingState
from benchmark.training.loop import Loop, LoopOptions
from benchmark.training.runtime import (
    Runtime,
    device_of_rank,
    environment,
    feature_cache,
    first_device,
)
from delta_core import Batches, DivergedError, Method
from delta_core.data.datasets import Images
from delta_core.methods.encoders import FeaturesOf, encode

log = logging.getLogger(__name__)


def run_cell(
    cell: Cell,
    site: Site,
    on_progress: OnProgress = lambda *_: None,
    pause: StopRequest = NEVER_STOP,
    prepared: Prepared | None = None,
) -> Path:
    """Do whatever the cell still lacks, and return its result file. A failure leaves error.txt."""
    if site.world_size != ranks.world_size():
        raise UserError(f"world_size={site.world_size} goes with `delta-bench train` or `sweep`")
    folder = RunFolder(site.results_dir, cell)
    if done := ranks.from_leader(folder.result):
        return done
    device = first_device(site.device)
    if prepared is None:
        prepared = prepare(cell, site, build_data(cell, site.data_dir, site), device)
    check_disk(site.results_dir, [disk_need(folder, prepared)])
    with _holding(folder, on_progress) as on_progress:
        if done := ranks.from_leader(folder.result):  # Whoever held the lock has finished it.
            return done
        with _attempt(folder, site, device):
            provenance = environment(device)  # The checkout may change during a long run.
            state = _train(prepared, folder, site, device, on_progress, pause)
            scores, review = _evaluate(prepared, folder, site, state, on_progress, pause)
            write = partial(_write, prepared, folder, state, scores, review, provenance)
            return ranks.from_leader(write)


def run_as_rank(
    cell: Cell,
    site: Site,
    rank: int,
    local_rank: int,
    store: Path | None,
    on_progress: OnProgress = lambda *_: None,
    pause: StopRequest = NEVER_STOP,
) -> Path:
    """Call `run_cell` in one of the `world_size` processes that a launcher has started for it."""
    device = first_device(device_of_rank(site.device, local_rank))
    with ranks.joined(rank, site.world_size, device, store):
        return run_cell(cell, replace(site, device=str(device)), on_progress, pause)


@contextmanager
def _holding(folder: RunFolder, on_progress: OnProgress) -> Iterator[OnProgress]:
    """Have the leader lease the folder. Each report of progress checks the lease, and is noted."""
    if not ranks.is_leader():
        yield on_progress
        return
    noted = noting_progress(folder.progress, on_progress)
    with leased(folder.lock, folder.cell.title) as check_lease:

        def checked(stage: str, done: int, total: int) -> None:
            check_lease()
            noted(stage, done, total)

        yield checked


@contextmanager
def _attempt(folder: RunFolder, site: Site, device: torch.device) -> Iterator[None]:
    """Give the warnings that are due at a start, and record any failure in the folder."""
    ranks.from_leader(folder.begin_attempt)
    _warn_of_other_images(folder.cell)
    if device.type == "cpu":
        announce_cpu_time(folder, site)
    try:
        yield
    except DivergedError as error:
        saved = checkpoints.newest_first(folder.path)
        kept = f"The last good checkpoint is {saved[0]}." if saved else "No checkpoint was due yet."
        failure = UserError(f"{error}.\n{DIVERGED} {kept}")
        folder.record_failure(reason(failure), traceback.format_exc())
        raise failure from error
    except Exception as error:
        folder.record_error(error, ranks.rank())
        raise


def _warn_of_other_images(cell: Cell) -> None:
    if "generator" not in cell.method.arguments:  # A fine-tuned U-Net learns other images.
        return
    source = cell.dataset.arguments.get("source")
    name = source.get("name") if isinstance(source, dict) else None
    for model in TRAINED_ON.keys() & cell.method.pretrained:
        if name != TRAINED_ON[model].lower().replace("-", ""):
            log.warning(
                "%s draws only what %s shows, and may not fit %s. For images of another kind, use "
                "method=two_stage method.classifier=probe, or another method.generator.",
                *(model, TRAINED_ON[model], cell.dataset.label),
            )


def _train(
    prepared: Prepared,
    folder: RunFolder,
    site: Site,
    device: torch.device,
    on_progress: OnProgress,
    pause: StopRequest,
) -> TrainingState:
    split, method, space = prepared.data.train, prepared.method, prepared.evaluator.space
    Runtime.choose(site, device).apply()  # The encoder needs it. The loop may restore another.
    cache = feature_cache(site, device, on_progress, pause)

    def inputs_of(one: Method) -> Images:
        return space.inputs(split, cache, one.view_names)

    batches = build_batches(folder.cell, inputs_of(method), prepared.labels, method, device)
    features_of = partial(cache, images=split.originals)
    for_helpers = None if space.is_pixels else inputs_of  # Pixels need no second copy.
    return train_cell(method, batches, folder, site, on_progress, pause, features_of, for_helpers)


def train_cell(
    method: Method,
    batches: Batches,
    folder: RunFolder,
    site: Site,
    on_progress: OnProgress,
    pause: StopRequest = NEVER_STOP,
    features_of: FeaturesOf | None = None,
    inputs_of: Callable[[Method], Images] | None = None,
) -> TrainingState:
    """Run the training loop with the options that a cell and a site come to."""
    cell = folder.cell
    options = LoopOptions(
        title=cell.title,
        steps=cell.training.steps,
        seed=cell.seed,
        runtime=Runtime.choose(site, batches.device),
        checkpoint_seconds=site.checkpoint_seconds,
        log_every_steps=site.log_every_steps,
        on_progress=on_progress,
        pause=pause,
        features_of=features_of or partial(encode, images=batches.images, device=batches.device),
        inputs_of=inputs_of,
        reuse=partial(_reuse_weights, folder),
        tensorboard=site.tensorboard,
        changed_settings=[f"{key}={setting_text(x)}" for key, x in cell.overrides.items()],
    )
    return Loop(method, batches, folder.path, options).run()


def _reuse_weights(
    folder: RunFolder, stage: str | None, method: Method, runtime: Runtime
) -> tuple[str, TrainingState] | None:
    """Give `method` the final weights of a twin, a cell that has done the same training."""
    if not (twin := reusable_cell(folder.cell, stage)):
        return None
    if not share_a_space(folder.path, path := RunFolder(folder.path.parent, twin).path):
        return None
    try:
        checkpoint = Checkpoint.read(checkpoints.newest_first(path)[0])
    except (IndexError, OSError, DamagedFileError, UserError):
        return None
    state, ours, theirs = checkpoint.state, method.state_dict(), checkpoint.weights
    if state.step != twin.training.steps:
        return None
    if state.runtime.precision != runtime.precision:
        log.info("%s is in %s, so its weights are not reused", twin.title, state.runtime.precision)
        return None
    # A buffer that is still empty takes any shape.
    if not all(k in ours and ours[k].shape in (x.shape, (0,)) for k, x in theirs.items()):
        return None
    method.load_state_dict(ours | theirs)
    log.info("Reusing the weights of %s", twin.title)
    return path.name, state


def _evaluate(
    prepared: Prepared,
    folder: RunFolder,
    site: Site,
    state: TrainingState,
    on_progress: OnProgress,
    pause: StopRequest,
) -> tuple[Scores, LabelReview | None]:
    """Score the samples and the predictions, and then review the training labels."""
    evaluator, labels, started_at = prepared.evaluator, prepared.labels, time.monotonic()
    prepared.method.zero_grad()
    sha256 = tensors_sha256(prepared.method.evaluated_tensors())
    interval = checkpoints.checkpoint_interval_seconds(site.checkpoint_seconds)
    shards = Shards(folder.shards, sha256, interval, pause)
    # The scores must be the same whether or not this process compiled the networks to train them.
    with state.runtime.uncompiled():
        scores = evaluator.score(on_progress, shards)
        review = review_run(evaluator, labels, site.review_images, on_progress, shards)
    if folder.cell.training.split != "val":
        scores.metrics |= right_labels_percent(prepared.method, labels, prepared.data.train)
    return replace(scores, weights_sha256=sha256, seconds=time.monotonic() - started_at), review


def _write(
    prepared: Prepared,
    folder: RunFolder,
    state: TrainingState,
    scores: Scores,
    review: LabelReview | None,
    provenance: dict[str, Any],
) -> Path:
    """The result file comes last, since it is what marks the cell as done."""
    cell = folder.cell
    result = {
        **record_of(cell),
        "metrics": scores.metrics,
        "weights_sha256": scores.weights_sha256,
        "labels_sha256": prepared.labels.sha256(),
        "protocol": scores.protocol,
        **provenance,
        "world_size": ranks.world_size(),
        "runtime": asdict(state.runtime),
        "trained_in": state.environments,
        "slurm_job": own_job_id(),
        "seconds": {"training": round(state.seconds, 1), "evaluation": round(scores.seconds, 1)},
        "sample_grid": scores.sample_grid,
    }
    extras = {
        "stage_seconds": {name: round(x, 1) for name, x in state.stage_seconds.items()},
        "reused": state.reused,
        "exhibits": scores.exhibits,
        "study": scores.study,
        "predictions": scores.predictions,
        "label_review": review and review.counts,
        "annotators": prepared.labels.votes is not None and prepared.labels.votes.annotators,
    }
    result |= {key: value for key, value in extras.items() if value}
    for name, png in scores.other_pngs.items():
        write_atomically(folder.path / name, png)
    save_model(folder.path, cell, prepared.data, prepared.labels, prepared.method)
    checkpoints.drop_earlier_checkpoints(folder.path)
    return folder.write_result(result, scores.samples_png, review.files if review else {})
