"""Before any cell starts: find mistakes, missing files and a full disk, and fill shared caches."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from benchmark.config.cell import Cell, settings_id
from benchmark.config.site import Site
from benchmark.datasets.image_set import ImageSet
from benchmark.datasets.loading import build_data
from benchmark.errors import UnavailableError, explain
from benchmark.evaluation.extractors import Extractor
from benchmark.launch.capacity import DiskNeed, check_disk, disk_need
from benchmark.launch.run_cell import prepare
from benchmark.runs.folder import RunFolder
from benchmark.training.runtime import keep_freed_memory


@dataclass
class _Shared:
    """What the cells on one dataset need not each load again."""

    data: ImageSet | None = None
    extractor: Extractor | None = None


def preflight(
    cells: Sequence[Cell], site: Site, at_once: int = 1, optional_datasets: Collection[str] = ()
) -> dict[str, str]:
    """Raise what would stop a cell. The first file that each dataset's cells lack is named.

    Those of `optional_datasets` stop nothing, and are returned: the reason, by dataset.
    """
    keep_freed_memory()  # a judge may be trained here
    needs: list[DiskNeed] = []
    lacking: dict[str, str] = {}
    for on_dataset in _grouped(cells, "annotation", "method", "seed"):
        shared = _Shared()
        for seeds in _grouped(on_dataset, "seed"):
            try:
                needs += _check(seeds, site, shared)
            except UnavailableError as error:
                lacking[seeds[0].dataset.name] = str(error)
                break  # the others would only wait for the same download to fail
            except Exception as error:
                if explain(error):
                    raise
                # A fault in code is that cell's alone. Its worker meets it again and records it.
    if lacking.keys() - set(optional_datasets):
        raise UnavailableError("\n".join(dict.fromkeys(lacking.values())))
    check_disk(site.results_dir, needs, at_once)
    return lacking


def _grouped(cells: Sequence[Cell], *differing: str) -> list[list[Cell]]:
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[settings_id(cell.settings() | dict.fromkeys(differing))].append(cell)
    return list(groups.values())


def _check(seeds: Sequence[Cell], site: Site, shared: _Shared) -> list[DiskNeed]:
    cell = seeds[0]
    data = shared.data = shared.data or build_data(cell, site.data_dir, site)
    prepared = prepare(cell, site, data, torch.device("cpu"), shared.extractor)
    if prepared.evaluator.measures_samples:
        shared.extractor = prepared.evaluator.extractor
    return [disk_need(RunFolder(site.results_dir, one), prepared.method, data) for one in seeds]
