"""Before a cell starts: building it, which finds mistakes, and checking the disk and the CPU."""

import logging
import math
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

from benchmark.config.cell import Cell, settings_id
from benchmark.config.cost import count_work
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.loading import build_data, corrupted
from benchmark.errors import UnavailableError, UserError, explain
from benchmark.evaluation.evaluate import Evaluator, samples_per_class
from benchmark.evaluation.extractors import Extractor
from benchmark.runs.folder import RunFolder
from benchmark.runs.progress import KEPT_CHECKPOINTS
from benchmark.support.files import nearest_existing
from benchmark.support.terminal import duration_text, size_text
from benchmark.training.build import build_batches, build_method, build_space
from benchmark.training.checkpoints import newest_first
from benchmark.training.runtime import keep_freed_memory
from delta_core import DiffusionMethod, Method, WeakLabels

log = logging.getLogger(__name__)

OPTIMISER_COPIES = 2  # Adam keeps two moments for each trained weight.

LEAST_FLOP = 5e13  # A slow CPU takes ten minutes for this, and no smaller cell is timed.
SHARE_OF_PEAK = 0.4  # A U-Net's step reaches this, with its norms and its optimiser.
# A transformer's step is mostly large matrix products, which run this many times as fast.
FASTER = {"delta_core.networks.DiT": 2.2}
LONG_SECONDS = 3600


@dataclass(frozen=True)
class Prepared:
    data: ImageSet
    labels: WeakLabels
    method: Method
    evaluator: Evaluator


@dataclass(frozen=True)
class DiskNeed:
    kept_bytes: int  # A finished cell adds this to what its folder already holds.
    working_bytes: int  # While it runs, its checkpoints or its samples need this much more.


def prepare(
    cell: Cell,
    site: Site,
    data: ImageSet,
    device: torch.device,
    extractor: Extractor | None = None,
    labels: WeakLabels | None = None,
) -> Prepared:
    """Build all that the cell needs. A wrong setting or a missing file fails here, in seconds.

    Unless its `labels` are given, `data` is corrupted first.
    """
    if labels is None:
        data, labels = corrupted(cell, data)
    true = torch.from_numpy(data.train.labels)
    space = build_space(cell, data, site)
    method = build_method(cell, labels, data.image_shape, true, site).to(device)
    require_shareable(cell, method, site.world_size)
    build_batches(cell, data.train.images, labels, method)
    evaluator = Evaluator(cell, data, method, site, device, extractor, space)
    return Prepared(data, labels, method, evaluator)


def require_shareable(cell: Cell, method: Method, world_size: int) -> None:
    """Refuse a method that ranks cannot share. One on frozen features shares their extraction."""
    if world_size == 1 or method.frozen_encoder:
        return
    if not method.can_split:
        raise UserError(
            f"method {cell.method.name} needs its whole batch in one process, as batch norm does, "
            f"so it cannot take world_size={world_size}.\n"
            "Run it without that setting. In a sweep, methods=[...] picks the others."
        )
    helpers = [x.batch_size for x in method.earlier_stages().values() if x.method.can_split]
    if (least := min([cell.training.batch_size, *helpers])) < world_size:
        raise UserError(f"world_size={world_size} is more than the {least} images of a batch")


def preflight(
    cells: Sequence[Cell], site: Site, at_once: int = 1, optional_datasets: Collection[str] = ()
) -> dict[str, str]:
    """Raise what would stop a cell. The first file that each dataset's cells lack is named.

    What one of `optional_datasets` lacks stops nothing, and is returned under its name.
    """
    keep_freed_memory()  # A judge may be trained here.
    needs: list[DiskNeed] = []
    lacking: dict[str, str] = {}
    for on_dataset in _grouped(cells, "annotation", "method", "seed"):
        data, extractor = None, None  # The cells on one dataset need not each load these.
        for seeds in _grouped(on_dataset, "seed"):
            try:
                data = data or build_data(seeds[0], site.data_dir, site)
                ready = prepare(seeds[0], site, data, torch.device("cpu"), extractor)
                extractor = ready.evaluator.extractor
                needs += [disk_need(RunFolder(site.results_dir, cell), ready) for cell in seeds]
                del ready  # Two large networks need not be in memory at once.
            except UnavailableError as error:
                lacking[seeds[0].dataset.name] = str(error)
                break  # The others would only wait for the same download to fail.
            except Exception as error:
                if explain(error):
                    raise
                # A fault in code is that cell's alone. Its worker meets it again and records it.
    if lacking.keys() - set(optional_datasets):
        raise UnavailableError("\n".join(dict.fromkeys(lacking.values())))
    check_disk(site.results_dir, needs, at_once)
    return lacking


def check_annotations(cells: Sequence[Cell], site: Site) -> None:
    """Raise what is wrong with the cells' labels, for cells that cannot be built yet."""
    for on_dataset in _grouped(cells, "annotation", "method", "seed"):
        data = build_data(on_dataset[0], site.data_dir, site)
        for cell, *_ in _grouped(on_dataset, "method", "seed"):
            corrupted(cell, data)


def _grouped(cells: Sequence[Cell], *differing: str) -> list[list[Cell]]:
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[settings_id(cell.settings() | dict.fromkeys(differing))].append(cell)
    return list(groups.values())


def disk_need(folder: RunFolder, prepared: Prepared) -> DiskNeed:
    method, data = prepared.method, prepared.data
    trained = sum(x.nbytes for x in method.parameters() if x.requires_grad)
    weights = sum(x.nbytes for x in method.state_dict().values())
    checkpoint = weights + OPTIMISER_COPIES * trained
    count = samples_per_class(folder.cell, data) * data.num_classes
    samples = count * math.prod(data.image_shape) if method.can_sample else 0
    if folder.was_evaluated():  # It is trained already, and will only be evaluated anew.
        return DiskNeed(0, samples)
    lacking = max(0, KEPT_CHECKPOINTS - len(newest_first(folder.path)))
    peak = lacking * checkpoint + max(checkpoint, samples)  # A new one precedes a deletion.
    exported = method.teacher.parameters() if isinstance(method, DiffusionMethod) else ()
    return DiskNeed(weights + sum(x.nbytes for x in exported), peak - weights)


def check_disk(results_dir: Path, needs: Sequence[DiskNeed], at_once: int = 1) -> None:
    working = sorted((need.working_bytes for need in needs), reverse=True)[:at_once]
    needed = sum(need.kept_bytes for need in needs) + sum(working)
    if (free := shutil.disk_usage(nearest_existing(results_dir)).free) < needed:
        raise UserError(
            f"checkpoints and samples will take about {size_text(needed)} in {results_dir}, "
            f"which has {size_text(free)} free.\n"
            "Free some, run fewer cells (or fewer at once: max_jobs), or name another results_dir."
        )


def announce_cpu_time(folder: RunFolder, site: Site) -> None:
    """Say how long the cell will take, from its FLOPs and this CPU's speed at one convolution."""
    work, steps = count_work(folder.cell, site.cache_dir), folder.cell.training.steps
    network = folder.cell.method.arguments.get("network")
    if work is None or folder.was_evaluated() or not network:
        return
    done = folder.logged_steps()
    flop = (steps - done) * work.step_flop + work.evaluation_flop
    flop += 0 if done else work.stages_flop
    if flop < LEAST_FLOP:
        return
    tflops = cpu_tflops(site.threads) * FASTER.get(network["_target_"], 1.0)
    seconds = flop / (1e12 * tflops * site.world_size)
    said = f"{folder.cell.title} will take roughly {duration_text(seconds)} on this CPU."
    if seconds < LONG_SECONDS:
        log.info("%s", said)
    else:
        log.warning("%s It needs a GPU. Ctrl-C loses nothing, and a GPU can carry on.", said)


def cpu_tflops(threads: int) -> float:
    """Guess what a training step sustains on this CPU."""
    torch.set_num_threads(threads)
    images, weights, seconds = torch.ones(16, 64, 32, 32), torch.ones(64, 64, 3, 3), []
    for _ in range(5):
        started = time.perf_counter()
        functional.conv2d(images, weights, padding=1)
        seconds.append(time.perf_counter() - started)
    return SHARE_OF_PEAK * 2e-12 * images.numel() * weights[0].numel() / min(seconds)
