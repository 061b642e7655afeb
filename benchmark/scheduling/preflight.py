"""Find the user's mistakes before any cell starts, and fill the caches that cells share."""

from collections.abc import Sequence

import torch

from benchmark.datasets.image_set import ImageSet
from benchmark.errors import explain
from benchmark.planning.cell import Cell, settings_id
from benchmark.planning.settings import Site
from benchmark.training.build import build_data
from benchmark.training.run import prepare


def preflight(cells: Sequence[Cell], site: Site) -> None:
    loaded: dict[str, ImageSet] = {}
    one_seed_each = {settings_id(cell.settings() | {"seed": None}): cell for cell in cells}
    for cell in one_seed_each.values():
        key = settings_id([cell.dataset.settings(), cell.val_per_class, cell.training.resolution])
        try:
            if key not in loaded:
                loaded[key] = build_data(cell, site.data_dir)
            prepare(cell, site, loaded[key], torch.device("cpu"))
        except Exception as error:
            if explain(error):
                raise
            # A fault in code is that cell's alone. Its worker meets it again and records it.
