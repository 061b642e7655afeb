"""Giving a finished run the files that it has lost, from its checkpoint. No other file changes."""

import logging

import torch

from benchmark.config.site import Site
from benchmark.datasets.loading import build_data, corrupted
from benchmark.evaluation.evaluate import Evaluator
from benchmark.models.label_review import review_run
from benchmark.models.saved_model import save_model
from benchmark.runs.folder import SAMPLES, WEIGHTS, RunFolder, file_beside
from benchmark.support.files import file_lock, write_atomically
from benchmark.training.runtime import first_device
from benchmark.training.stored_run import open_run

log = logging.getLogger(__name__)


def restore_files(folder: RunFolder, site: Site) -> None:
    cell, device, result = folder.cell, first_device(site.device), folder.result()
    assert result is not None
    with file_lock(folder.lock, cell.title):
        lost = folder.lost_files()
        log.info("%s has lost %s, so its checkpoint makes them again.", cell.title, ", ".join(lost))
        torch.set_num_threads(site.threads)
        run = open_run(folder.path, site, device)
        data, _ = corrupted(cell, build_data(cell, site.data_dir, site))
        if WEIGHTS in lost:
            save_model(folder.path, cell, data, run.labels, run.method)
        if not (lost := [name for name in lost if name != WEIGHTS]):
            return
        evaluator = Evaluator(cell, data, run.method, site, device)
        files = {SAMPLES: evaluator.score(lambda *_: None).samples_png} if SAMPLES in lost else {}
        if set(lost) - {SAMPLES} and (
            review := review_run(evaluator, run.labels, site.review_images, lambda *_: None)
        ):
            files |= review.files
        for name in lost:
            if content := files.get(name):
                write_atomically(file_beside(result, name), content)
