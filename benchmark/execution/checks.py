"""What comes before any cell starts, wherever it is to run."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from benchmark.errors import UnavailableError
from benchmark.planning.cell import Cell
from benchmark.planning.label_kinds import AS_WRITTEN
from benchmark.planning.placement import CLUSTER_PROFILE
from benchmark.planning.plan import Plan
from benchmark.reporting.costs import cost_lines, hours_left
from benchmark.reporting.states import describe
from benchmark.runs.estimates import Estimator
from benchmark.runs.folder import RunFolder
from benchmark.runs.survey import Standing

log = logging.getLogger(__name__)

COSTLY_GPU_HOURS = 10  # so that a user's own large profile counts too
INCEPTION = "benchmark.metrics.inception.load_inception"


def show_cost(plan: Plan, idle: Sequence[Standing]) -> bool:
    """If it is large. Returns whether it is."""
    rows = describe(idle, Estimator(plan.site))
    of_paper = any(row["profile"] == CLUSTER_PROFILE for row in rows)
    if costly := of_paper or hours_left(rows) >= COSTLY_GPU_HOURS:
        log.info("%s", "\n".join(cost_lines(rows, plan.site)))
    return costly


def without_missing_inception(plan: Plan) -> Plan:
    """Someone with labels of their own may want only labels.csv, which needs no Inception."""
    own = [
        cell
        for cell in plan.cells
        if cell.annotation.target == AS_WRITTEN and cell.extractor.target == INCEPTION
    ]
    undone = [cell for cell in own if not RunFolder(plan.site.results_dir, cell).result()]
    if not undone or plan.spare_extractor is None:
        return plan
    from benchmark.metrics.inception import weights_file  # torch takes seconds to import
    from benchmark.training.build import draws_samples

    if not any(map(draws_samples, own)):
        return plan
    try:
        weights_file(plan.site.cache_dir, plan.site, **undone[0].extractor.arguments)
    except UnavailableError as error:
        log.warning(
            "%s\nGoing on with extractor=none, which scores no samples. "
            "Add that setting to later commands about these cells, such as status.",
            error,
        )
        spare = plan.spare_extractor
        cells = [replace(x, extractor=spare) if x in undone else x for x in plan.cells]
        return replace(plan, cells=cells)
    return plan


def checked(plan: Plan, cells: Sequence[Cell], at_once: int) -> tuple[Plan, list[Cell]]:
    """Fetch and check what `cells` need. Optional datasets that lack files leave both results."""
    from benchmark.scheduling.preflight import preflight  # torch takes seconds to import

    lacking = preflight(cells, plan.site, at_once, plan.optional_datasets)
    for dataset, why in lacking.items():
        log.warning("the cells on %s are left out: %s", dataset, why)

    def kept(some: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in some if cell.dataset.name not in lacking]

    return replace(plan, cells=kept(plan.cells)), kept(cells)
