"""The work of `relabel`: a dataset's cached features and its labels become a folder of findings."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from baselines.pretrained.encoder import ImageEncoder
from benchmark.cleaning.review import FILES
from benchmark.config.cell import Cell, checked_call, settings_id
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageFiles
from benchmark.datasets.loading import build_data, corrupted
from benchmark.models.label_review import review_by_probe
from benchmark.runs.folder import SUMMARY
from benchmark.support.files import read_record, write_atomically, write_json
from benchmark.support.terminal import progress_bars
from benchmark.training.build import build_model_files
from benchmark.training.runtime import Runtime, feature_cache, first_device
from delta_core.labels.crossfit import ProbeSettings


def relabel(cell: Cell, site: Site) -> tuple[Path, dict[str, Any]]:
    """Return the folder and its counts.

    The cell only carries the settings. Nothing is trained or evaluated.
    """
    runtime = Runtime.choose(site, device := first_device(site.device))
    data, labels = corrupted(cell, build_data(cell, site.data_dir, site))
    # A training id knows only the images' small copies, and not the case of the classes' names.
    originals = hashlib.sha256(data.train.originals.digests.tobytes()).hexdigest()
    inputs = settings_id([cell.training_id, originals, data.class_names, runtime.precision])
    path = site.results_dir / f"relabel-{cell.dataset.name}-{inputs}" / SUMMARY
    lacking = [name for name in FILES if not path.with_name(name).exists()]
    if lacking or not (counts := read_record(dict, path)):
        where, typed = f"method {cell.method.name}", dict(cell.method.arguments)
        model = build_model_files(typed.pop("encoder"), site)
        settings = checked_call(where, ProbeSettings, **typed)
        checked_call(where, settings.require_labels, labels)
        encoder = checked_call(where, ImageEncoder, model, settings.side)
        runtime.apply()
        with progress_bars() as bars:
            cache = feature_cache(site, device, partial(bars.update, cell.dataset.label))
            review = review_by_probe(cell, data, labels, encoder, settings, cache)
        for name in lacking:  # A person may have edited the others.
            write_atomically(path.with_name(name), review.files[name])
        counts = review.counts | {"settings": cell.settings()}
    if isinstance(images := data.train.originals, ImageFiles):  # The folder may have moved.
        counts["images_dir"] = str(images.root)
    if counts != read_record(dict, path):
        write_json(path, counts)
    return path.parent, counts
