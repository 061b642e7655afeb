"""A small cell of a method for each kind of label that it takes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmark.errors import unknown
from benchmark.planning.catalogue import Catalogue
from benchmark.planning.cell import Cell, Component
from benchmark.planning.composer import Composer
from benchmark.planning.declarations import read_declared
from benchmark.planning.settings import Site

ANNOTATIONS = {"clean": "clean", "noisy": "sym40", "ambiguous": "random", "semi": "labels10"}
BARS = Component("bars", "benchmark.checking.bars.bars", {}, "Bars")
# A method gets those of these that it has keys for.
SMALL = {
    **{"resolution": 8, "steps": 20, "batch_size": 16},
    **{"method.network.width": 16, "method.network.dropout": 0.1},
    **{"evaluation.sampler_steps": 3, "evaluation.noise_levels": 2},
}
# So early, nothing would reach the published thresholds.
FOR_BASELINES = {
    **{"method.threshold": 0.3, "method.least_threshold": 1.3},
    **{"method.classifier.threshold": 0.3, "method.timesteps": 10, "method.last_beta": 0.4},
    **{"method.switch_share": 0.7},
}


def small_cells(
    catalogue: Catalogue, method: str, typed: Mapping[str, Any], site: Site | None = None
) -> dict[str, Cell]:
    content = read_declared(catalogue, "method", method)
    small = SMALL | (FOR_BASELINES if content["_target_"].startswith("baselines.") else {})
    cache_dir, download = (site.cache_dir, site.download) if site else (None, True)
    composer, cells = Composer(catalogue, "quick", None, typed, cache_dir, download), {}
    for kind in content["takes"]:
        if kind not in ANNOTATIONS:
            raise unknown(f"kind of label in method/{method}.yaml:", kind, ANNOTATIONS)
        cell = composer.cell("fashion_mini", ANNOTATIONS[kind], method, 0, small)
        cells[kind] = replace(cell, dataset=BARS)
    composer.check_overrides_matched([])
    return cells
