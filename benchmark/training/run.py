"""One cell, from its settings to its result file."""

import logging
import time
import traceback
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch

from benchmark.config.hub import TRAINED_ON
from benchmark.datasets.features import FeatureCache
from benchmark.datasets.image_set import ImageSet
from benchmark.errors import UserError, reason
from benchmark.files import write_atomically
from benchmark.metrics.extractor import Extractor
from benchmark.planning.cell import Cell
from benchmark.planning.settings import Site
from benchmark.runs.folder import REAL_IMAGES, RunFolder
from benchmark.runs.locks import holding
from benchmark.runs.pause import NO_PAUSE, Pause
from benchmark.runs.progress import noting_progress
from benchmark.runs.result_file import SCHEMA, sheet_beside
from benchmark.slurm.client import own_job_id
from benchmark.tensor_files import tensors_sha256
from benchmark.training.build import build_batches, build_data, build_labels, build_method
from benchmark.training.checkpoints import (
    checkpoint_interval_seconds,
    drop_earlier_checkpoints,
    newest_first,
)
from benchmark.training.cpu_time import announce_cpu_time
from benchmark.training.disk import check_disk, disk_need
from benchmark.training.evaluate import Evaluator
from benchmark.training.keepsakes import keep
from benchmark.training.loop import OnProgress, train
from benchmark.training.provenance import environment
from benchmark.training.runtime import first_device
from benchmark.training.shards import Shards
from delta_core import DivergedError, Method, WeakLabels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    data: ImageSet
    labels: WeakLabels
    method: Method
    evaluator: Evaluator


def prepare(
    cell: Cell,
    site: Site,
    data: ImageSet,
    device: torch.device,
    extractor: Extractor | None = None,
    labels: WeakLabels | None = None,
) -> Prepared:
    """Build all that the cell needs. A wrong setting or a missing file fails here, in seconds."""
    labels = labels or build_labels(cell, data)
    true = torch.from_numpy(data.train.labels)
    method = build_method(cell, labels, data.image_shape, true, site).to(device)
    build_batches(cell, torch.from_numpy(data.train.images), labels, method)
    return Prepared(data, labels, method, Evaluator(cell, data, method, site, device, extractor))


def run_cell(
    cell: Cell,
    site: Site,
    on_progress: OnProgress = lambda *_: None,
    pause: Pause = NO_PAUSE,
    prepared: Prepared | None = None,
) -> Path:
    """Do whatever the cell still lacks, and return its result file. A failure leaves error.txt."""
    folder = RunFolder(site.results_dir, cell)
    if done := folder.result():
        return done
    device = first_device(site.device)
    prepared = prepared or prepare(cell, site, build_data(cell, site.data_dir, site), device)
    check_disk(site.results_dir, [disk_need(folder, prepared.method, prepared.data)])
    with holding(folder.lock, cell.title):
        if done := folder.result():
            return done
        folder.clear_last_attempt()
        _warn_of_other_images(cell)
        if device.type == "cpu":
            announce_cpu_time(folder, site)
        noting = noting_progress(folder.progress, on_progress)
        try:
            return _train_and_score(folder, site, prepared, device, noting, pause)
        except Exception as error:
            failure = _divergence(error, folder) if isinstance(error, DivergedError) else error
            folder.record_failure(reason(failure), traceback.format_exc())
            if failure is error:
                raise
            raise failure from error


def _warn_of_other_images(cell: Cell) -> None:
    source = cell.dataset.arguments.get("source")
    name = source.get("name") if isinstance(source, dict) else None
    for model in TRAINED_ON.keys() & cell.method.shown.get("pretrained", ()):
        if name != TRAINED_ON[model].lower().replace("-", ""):
            log.warning(
                "%s draws only what %s shows, and may not fit %s. For images of another kind, use "
                "method=two_stage method.classifier=probe, or another method.generator.",
                *(model, TRAINED_ON[model], cell.dataset.label),
            )


def _divergence(error: DivergedError, folder: RunFolder) -> UserError:
    saved = newest_first(folder.path)
    kept = f"The last good checkpoint is {saved[0]}." if saved else "No checkpoint was due yet."
    return UserError(f"{error}.\nTry a lower learning rate. {kept}")


def _train_and_score(
    folder: RunFolder,
    site: Site,
    prepared: Prepared,
    device: torch.device,
    on_progress: OnProgress,
    pause: Pause,
) -> Path:
    cell, t = folder.cell, folder.cell.training
    here = environment(device)
    images = torch.from_numpy(prepared.data.train.images).to(device)
    batches = build_batches(cell, images, prepared.labels, prepared.method)
    cache = FeatureCache(site.cache_dir, device, on_progress, pause)
    features_of = partial(cache, images=prepared.data.train.originals)
    bookmark = train(prepared.method, batches, folder, site, on_progress, pause, features_of)

    started = time.monotonic()
    weights_sha256 = tensors_sha256(prepared.method.evaluated_tensors())
    shards = Shards(folder.shards, weights_sha256, checkpoint_interval_seconds(site), pause)
    prepared.method.zero_grad()
    # Uncompiled, so that the scores are the same whether or not this process did the training.
    eager = torch.compiler.set_stance("force_eager") if bookmark.runtime.compile else nullcontext()
    with eager:
        scores = prepared.evaluator.score(on_progress, shards)
        review = prepared.evaluator.review(prepared.labels, on_progress, shards)
    seconds = {"training": bookmark.seconds, "evaluation": time.monotonic() - started}
    result = {
        "schema": SCHEMA,
        **cell.coordinates,
        "steps": t.steps,
        "extractor": cell.extractor.name,
        "metrics": scores.metrics | prepared.evaluator.score_labels(prepared.labels),
        "training_id": cell.training_id,
        "evaluation_id": cell.evaluation_id,
        "weights_sha256": weights_sha256,
        "labels_sha256": prepared.labels.sha256(),
        "settings": cell.settings(),
        "overrides": cell.overrides,
        "protocol": scores.protocol,
        **here,
        "runtime": asdict(bookmark.runtime),
        "trained_in": bookmark.environments,
        "slurm_job": own_job_id(),
        "seconds": {stage: round(spent, 1) for stage, spent in seconds.items()},
        "display": cell.display(),
        "sample_grid": scores.sample_grid,
    }
    extras = {
        "stage_seconds": {name: round(x, 1) for name, x in bookmark.stage_seconds.items()},
        "reused": bookmark.reused,
        "exhibits": scores.exhibits,
        "study": scores.study,
        "label_review": review and review.counts,
    }
    result |= {key: value for key, value in extras.items() if value}
    for name, png in scores.sheet_pngs.items():
        write_atomically(sheet_beside(folder.latest_result, name, cell.evaluation_id), png)
    if scores.real_png is not None:
        write_atomically(folder.path / REAL_IMAGES, scores.real_png)
    keep(folder.path, cell, prepared.data, prepared.labels, prepared.method)
    drop_earlier_checkpoints(folder.path)
    return folder.write_result(result, scores.samples_png, review.files if review else {})
