import pytest

from benchmark.reporting import missing_cells

PLANS = {}


@pytest.fixture(scope="module", autouse=True)
def _each_grid_is_planned_once():
    """Planning the grids takes most of a report's time, and these tests change no YAML file."""
    plan_grid = missing_cells.plan_grid

    def remembered(arguments):
        if (key := repr(arguments)) not in PLANS:
            PLANS[key] = plan_grid(arguments)
        return PLANS[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(missing_cells, "plan_grid", remembered)
        yield
